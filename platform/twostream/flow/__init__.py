"""Optical flow: the methods, and ways to look at their fields."""
