"""Extract, train, sweep, evaluate and study: the only code that knows Ray.

Each stage first runs the earlier ones, and skips what is already done. Ray and torch are imported
only once there is work for them, so a finished job ends at once.
"""
