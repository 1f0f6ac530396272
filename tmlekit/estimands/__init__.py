"""What is asked, reduced to means under policies."""
