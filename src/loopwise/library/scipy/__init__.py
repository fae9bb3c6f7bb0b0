"""SciPy's solvers and objects, written from the published algorithms.

Each package here stands for SciPy's of the same name, and is loaded only once the user has imported
that one. So it may import it too, for its exceptions and the classes of its results.
"""
