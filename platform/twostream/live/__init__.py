"""A model applied to video as it arrives."""
