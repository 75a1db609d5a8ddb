"""What a set of changes saves and breaks, and the best safe plan that it is scored against."""
