"""The learner `adaptive_basis`, and the search for its terms."""
