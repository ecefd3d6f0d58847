"""A recipe: every part's settings in one YAML file."""
