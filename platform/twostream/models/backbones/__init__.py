"""The networks that turn a snippet into features."""
