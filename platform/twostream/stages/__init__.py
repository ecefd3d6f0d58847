"""Extract, train, sweep, evaluate and study, and the pass over videos that they share.

Each stage first runs the earlier ones, and skips what is already done. Modules that need Ray or
torch are imported only once there is work for them, so a finished job ends at once.
"""
