"""Arithmetic that the learners share, arranged to fit all folds at once."""
