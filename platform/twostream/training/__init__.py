"""The training loop, metrics, and fitting fusions to cached features."""
