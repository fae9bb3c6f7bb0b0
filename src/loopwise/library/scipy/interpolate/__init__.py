"""Splines and tables."""
