"""Cross-validation of a whole fit: its outer folds, and what their answers show."""
