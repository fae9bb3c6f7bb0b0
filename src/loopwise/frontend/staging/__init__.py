"""The transformations, as they act inside a compilation: mapping and differentiation."""
