"""From data and options to trained candidates: what `fit` and `auto` are built from."""
