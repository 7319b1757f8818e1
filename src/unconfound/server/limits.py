"""How much the server takes on."""

from dataclasses import asdict, dataclass

from unconfound.errors import UnconfoundError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Whatever is past one of these gets a quick refusal.

    Args:
        max_megabytes: The size of one request.
        max_files: The files in one request.
        max_megapixels: The size of one image.
        max_queue: Requests at work or waiting. Further ones are told to come back.
        max_upload_seconds: The time that one request may take to arrive.
    """

    max_megabytes: float = 64
    max_files: int = 64
    max_megapixels: float = 64
    max_queue: int = 32
    max_upload_seconds: float = 120

    def check(self) -> None:
        for name, value in asdict(self).items():
            if not 0 < value < float("inf"):
                raise UnconfoundError(f"--{name.replace('_', '-')} must be above 0, not {value}.")


DEFAULT_LIMITS = Limits()
