"""The default imputer: chained equations, with donors matched on flexible predictions."""
