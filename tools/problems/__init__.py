"""Problems with known answers, shared by the tests and the benchmarks."""
