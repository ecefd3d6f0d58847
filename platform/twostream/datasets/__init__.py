"""Which videos a dataset has, their classes, and how they are split."""
