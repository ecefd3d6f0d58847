"""Ways to join two streams: by their scores, their features or their feature maps."""
