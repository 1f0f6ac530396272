"""A rehearsal: a simulation study in worlds that are fitted to the analyst's own table."""
