"""Structured solves and functions of matrices."""
