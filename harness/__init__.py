"""What the tests and the benchmarks share: real services to start and kill, and the counter environment."""
