"""The kinds of work that `python -m benchmarks.steps` measures. Each module's `run` takes that command's arguments."""
