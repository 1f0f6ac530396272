"""Methods: the ways to turn fitted models into estimates."""
