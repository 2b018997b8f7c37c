"""Performance optimisations, each benchmarked by `tools/benchmarks/fast_paths.py`."""
