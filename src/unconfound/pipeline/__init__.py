"""One fit, from a checked config to a calibrated model and its record."""
