"""Least squares: `curve_fit`, `least_squares`, `leastsq` and `nnls`.

Each iteration reduces the Jacobian to a small triangle (`linear`), from which a method chooses its
step (`marquardt`, or `trust` with `reflective` or `dogleg`). No iteration is differentiated:
`slopes` gives the minimum its derivatives afterwards.
"""
