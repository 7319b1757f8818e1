"""`--method auto`: audit, train a few candidates, and choose one without any test label."""

from unconfound.auto.search import CANDIDATE_METHODS, choose

__all__ = ["CANDIDATE_METHODS", "choose"]
