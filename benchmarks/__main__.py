"""Run benchmark suites and print their tables as Markdown."""

import argparse
import inspect
import os
import pkgutil
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

type Suite = Callable[[Path | None, bool], pd.DataFrame]


def gather_suites() -> dict[str, Suite]:
    """Collect the `SUITES` of every module in this package."""
    suites: dict[str, Suite] = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "__main__":
            suites |= getattr(import_module(f"benchmarks.{module.name}"), "SUITES", {})
    return suites


def markdown(table: "pd.DataFrame") -> str:
    """Render a table, with its index unless that only counts the rows."""
    if any(table.index.names) or table.index.dtype.kind != "i":
        table = table.reset_index(names=[name or "" for name in table.index.names])
    cells = table.astype(object).where(table.notna(), "")
    rows = [table.columns, ["---"] * table.shape[1], *cells.itertuples(index=False)]
    return "\n".join("| " + " | ".join(map(_cell, row)) + " |" for row in rows)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
    return str(value).replace("|", r"\|")


def main() -> None:
    """Run the suites named on the command line, or all of them."""
    # Set before NumPy is first imported; child processes inherit the setting.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    from benchmarks.data import NeedsData

    suites = gather_suites()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="folder of NAME.csv.gz files")
    parser.add_argument("--quick", action="store_true", help="use fewer and smaller problems")
    parser.add_argument("suite", nargs="*", help=f"any of: {', '.join(suites)} (default: all)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suite if name not in suites]:
        parser.error(f"unknown suite {unknown[0]!r}; choose from {', '.join(suites)}")
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"--data {arguments.data} is not a folder")

    for name in arguments.suite or suites:
        print(f"## {name}\n\n{inspect.getdoc(suites[name]) or ''}\n", flush=True)
        try:
            report = markdown(suites[name](arguments.data, arguments.quick))
        except NeedsData:
            report = "Skipped: this suite needs the real data sets. Pass --data FOLDER."
        print(report, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
