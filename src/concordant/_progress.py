"""One progress bar for long work, and none for work that is part of a larger job."""

import traceback
from typing import Any

from tqdm import tqdm

_LOOPS = ("joblib.", "sklearn.model_selection.")


def is_nested() -> bool:
    """Whether the caller runs inside a cross-validation, a search or a joblib job."""
    frames = traceback.walk_stack(None)
    return any(frame.f_globals.get("__name__", "").startswith(_LOOPS) for frame, _ in frames)


def progress_bar(wanted: bool, description: str, **options: Any) -> tqdm:
    """Return a bar that appears only after two seconds, and leaves nothing behind."""
    quiet = not wanted or is_nested()
    return tqdm(desc=description, disable=quiet, delay=2, leave=False, mininterval=0.5, **options)
