"""The contract of a learner, and cross-fitting."""
