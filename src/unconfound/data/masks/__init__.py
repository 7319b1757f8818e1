"""Masks and boxes, which show where an image's object is."""
