"""Benchmarks: `make bench`, or `make bench ONLY="batch replay"`. docs/performance.md has the method."""
