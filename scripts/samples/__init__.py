"""Models, files and procedures that the tests and the benchmarks both use."""
