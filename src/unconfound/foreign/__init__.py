"""Classifiers that unconfound did not train, as predictors."""
