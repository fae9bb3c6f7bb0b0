"""What a function reads from outside, and when a compilation applies again."""
