"""Running any benchmark: planning the runs, spreading them over the cores, and the tables."""
