"""What a sweep tries, and which of the results it keeps. Knows nothing of Ray."""
