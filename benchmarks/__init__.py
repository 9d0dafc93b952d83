"""Timings beside the peers. `python -m benchmarks --help` lists them; docs/speed.md has results."""
