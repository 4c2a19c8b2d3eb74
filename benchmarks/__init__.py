"""Ralph's benchmarks. `python -m benchmarks --help` names them, and docs/performance.md gives the method."""
