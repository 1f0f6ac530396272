"""Self-contained HTML: a page builder, and the report of a result."""
