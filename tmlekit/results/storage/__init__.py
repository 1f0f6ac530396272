"""Saved results: a zip of JSON and arrays, in a versioned layout that owes nothing to the classes in memory."""
