"""confrun beside the best alternatives. Run `python -m benchmarks`."""
