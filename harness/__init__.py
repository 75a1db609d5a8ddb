"""What the tests and the benchmarks share: real services to start and kill, small environments and the chaos round."""
