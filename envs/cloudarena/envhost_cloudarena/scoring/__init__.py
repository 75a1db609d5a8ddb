"""Computes the savings and incidents of a set of changes, and the best safe plan to compare them with."""
