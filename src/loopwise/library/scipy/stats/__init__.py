"""Distributions, statistics and tests."""
