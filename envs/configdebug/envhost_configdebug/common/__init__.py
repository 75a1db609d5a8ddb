"""What every format builds on: the `Format` interface in `base`, and helpers that several formats use."""
