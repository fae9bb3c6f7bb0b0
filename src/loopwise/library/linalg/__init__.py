"""Products, norms and factorizations, sized for the small matrices of one example."""
