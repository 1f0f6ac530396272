"""Variance estimators."""
