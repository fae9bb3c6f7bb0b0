"""NumPy's functions of whole arrays: making, rearranging, reducing and searching them."""
