"""Other libraries' objects at the boundary: arrays, symbols and pickles."""
