"""Generates the cases of `expert`. Each module builds one enquiry, and `generator` combines them into a case."""
