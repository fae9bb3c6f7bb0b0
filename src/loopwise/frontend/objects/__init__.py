"""Python's object model, for real objects and for stand-ins."""
