"""Weights that balance the covariates: a Riesz regression."""
