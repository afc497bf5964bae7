"""What can be computed from a model with no sampling."""
