"""The server's one page, with its style and script inside it."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template

from unconfound.server.limits import Limits
from unconfound.server.model import ServedModel


def render_page(name: str, served: ServedModel, limits: Limits) -> tuple[str, dict[str, str]]:
    """The page, and headers that let it run its own script and nothing else."""
    html, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    about = {
        "name": name,
        "task": served.predictor.task.name,
        "classes": served.predictor.classes,
        "columns": list(served.columns),
        "knowsUnfamiliar": served.columns["unfamiliar"][0] is not None,
        "megabytes": limits.max_megabytes,
    }
    data = json.dumps(about).replace("<", "\\u003c")  # so that no name can end its element
    headers = {
        "Content-Security-Policy": (
            f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
            "img-src blob: data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'"
        ),
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
    return Template(html).substitute(style=style, script=script, about=data), headers


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
