"""Redraw effects.png, by running the README's example."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

if __name__ == "__main__":
    here = Path(__file__).parent
    readme = (here.parent / "README.md").read_text(encoding="utf-8")
    exec(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[0], {})
    plt.savefig(here / "effects.png", dpi=80)
