"""Simulation studies and the double-robustness check."""
