"""Generates valid nginx files, and the faults to inject into them."""
