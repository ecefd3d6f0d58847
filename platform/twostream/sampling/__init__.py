"""Which frames, crop and flip a sample has, and the stacks and batches made of them."""
