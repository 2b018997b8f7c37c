"""Development tools: benchmarks, the lesson build and the book. Excluded from the wheel."""
