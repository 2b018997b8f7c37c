"""Speed and accuracy benchmarks. docs/benchmarks.md has their results."""
