"""The models, the clever covariates and the recursion that every method shares."""
