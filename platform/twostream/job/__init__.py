"""One recipe being carried out: its dataset, its places and its steps."""
