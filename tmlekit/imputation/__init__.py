"""Filling the gaps of a table several times over."""
