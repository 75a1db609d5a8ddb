"""Generates valid manifests, and the faults to inject into them."""
