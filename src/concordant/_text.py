"""Show users' text as it is, in plots and messages."""

import re
from collections.abc import Iterable
from typing import Any

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")


def plain(text: object, width: int | None = None) -> str:
    """Return `text` on one line that matplotlib will not read as mathematics.

    Past `width` characters, its middle is replaced by an ellipsis.
    """
    line = _CONTROL_CHARACTERS.sub(" ", str(text))
    if width is not None and len(line) > width:
        line = line[: width // 2] + "…" + line[len(line) - (width - 1) // 2 :]
    return line.replace("$", r"\$")


def quote(values: Iterable[Any], most: int = 4) -> str:
    """List the first few values for an error message."""
    shown = list(values)
    return ", ".join(map(repr, shown[:most])) + (", ..." if len(shown) > most else "")
