"""Work on Ray, embedded in this machine or on a cluster. No other package imports Ray."""
