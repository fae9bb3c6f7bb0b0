"""Other libraries' objects at the boundary: arrays, tables, generators and pickles."""
