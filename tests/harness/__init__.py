"""What the tests and the benchmarks both use. `benchmarks/harness` is a link to this package."""
