"""Paths through a program: its state, branches, loops, joins and failures."""
