"""The one error that users are expected to meet."""

from collections.abc import Iterable
from difflib import get_close_matches

VALIDATION_ADVICE = "With a training and a test file alone, set validation_split to uniform, latest or random."


class InputError(ValueError):
    """A setting, file or argument that cannot be used. The message names the value, the cause and the fix."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or nothing if none is close."""
    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""
