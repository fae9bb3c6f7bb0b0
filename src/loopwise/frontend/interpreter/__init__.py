"""Running Python functions from their syntax trees."""
