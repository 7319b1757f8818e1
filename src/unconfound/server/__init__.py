"""A model over HTTP, with a page for people who have no terminal. It needs the extra `serve`."""

from typing import TYPE_CHECKING

from unconfound.lazy_imports import lazy_names
from unconfound.server.limits import Limits
from unconfound.server.run import serve

if TYPE_CHECKING:
    from unconfound.server.app import create_app

__all__ = ["Limits", "create_app", "serve"]

__getattr__ = lazy_names(__name__, create_app="app")
