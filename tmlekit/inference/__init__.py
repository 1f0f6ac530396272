"""Variances, intervals, pooling and warnings."""
