"""Discrete Fourier transforms, and the functions of `np.fft`."""
