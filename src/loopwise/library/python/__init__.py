"""The built-in functions, `math` and `cmath`, with Python's result types and exceptions."""
