"""Streams, fusions and the whole model, written as for one device."""
