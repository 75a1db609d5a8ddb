"""Wraps the library's generators: which ones are served, their options, and how a question is drawn and scored."""
