"""Image classifiers that stay right when the background, colour or style changes."""
