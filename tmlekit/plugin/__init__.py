"""Hooks, the registry, options, and from a name to a component."""
