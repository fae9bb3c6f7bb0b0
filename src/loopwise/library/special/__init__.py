"""The common part of `scipy.special`."""
