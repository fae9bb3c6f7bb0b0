"""Filters and peaks."""
