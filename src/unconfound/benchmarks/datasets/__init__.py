"""Finding and reading the public data sets that several benchmarks share."""
