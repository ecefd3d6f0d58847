"""The measurements behind docs/performance.md. Each is run as `python -m benchmarks.NAME`."""
