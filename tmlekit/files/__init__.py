"""Reads tables from files as people really save them."""
