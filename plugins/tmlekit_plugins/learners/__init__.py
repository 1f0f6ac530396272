"""Learners, and wrappers that make one learner from others."""
