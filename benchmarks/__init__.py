"""Speed, memory and quality figures. Run them with `python -m benchmarks`."""
