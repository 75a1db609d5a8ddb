"""The `Format` interface (in `base`), and helpers that several formats use."""
