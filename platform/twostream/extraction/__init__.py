"""From video files to shards: what is left to do, and doing it. Knows nothing of Ray."""
