"""Roots, minima and fits."""
