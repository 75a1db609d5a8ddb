"""Generates the accounts of `expert`. Its `test` split has its own templates, words and combinations."""
