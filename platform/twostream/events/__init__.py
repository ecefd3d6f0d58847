"""Timed events: their targets for each step, their decoding from scores, and their metrics."""
