"""Compares names and birth dates, however a list or a customer writes them."""
