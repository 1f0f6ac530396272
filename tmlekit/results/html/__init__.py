"""Building blocks of self-contained web pages."""
