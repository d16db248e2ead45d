"""Show users' text as it is, in plots and messages, and compare its spellings."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")
# Accents, and what separates words. A sign, as in "A-", or a mark in a number is kept.
_INCIDENTAL = re.compile(r"[\u0300-\u036f\s_'’\"]|(?<!\d)\.|(?<=[^\W\d])-(?=[^\W\d])")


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


def folded(text: object) -> str:
    """Return `text` without its case, its accents and what separates its words."""
    return _INCIDENTAL.sub("", unicodedata.normalize("NFKD", str(text))).casefold()
