"""What knows nothing of TMLE."""
