"""NumPy, SciPy and built-in functions written in plain Python.

The front end compiles these like a user's own code, so they run on lanes with no further work.
Each also runs as it stands. Modules register what they stand in for through `registry`; the front
end imports them all before its first compilation.
"""
