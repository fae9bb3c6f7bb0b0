"""A `pfor` on an NVIDIA GPU, with one thread for each example."""
