"""Generates valid workflows, and the faults to inject into them."""
