"""Statistics that the rest shares."""
