"""Write api.md from the docstrings: ``python docs/build_api.py``."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

MODULES = ("concordant", "concordant.models", "concordant.combiners")
PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

Drawn from the docstrings by `python docs/build_api.py`. The estimators also have scikit-learn's
usual methods, such as `get_params` and `set_params`."""


def prose(text: str) -> str:
    """Turn a docstring's prose into Markdown, escaping what would be read as emphasis or HTML."""
    parts = text.replace("``", "`").split("`")
    parts[::2] = [re.sub(r"[*<]|(?<=\w)_\b", r"\\\g<0>", part) for part in parts[::2]]
    return "`".join(parts)


def entries(text: str) -> str:
    """Turn numpydoc's "name : type" lines, each over an indented description, into a list."""
    items = []
    for head, body in re.findall(r"^(\S.*)\n?((?:^(?: .*)?\n)*)", text + "\n", re.MULTILINE):
        name, _, kind = head.replace("``", "").partition(" : ")
        line = f"- `{name}`" + (f" ({prose(kind)})" if kind else "")
        body = textwrap.dedent(body).strip()
        if re.match(r"``\w+``\n ", body):
            terms, _, rest = body.partition("\n\n")
            line += "\n" + textwrap.indent(f"{entries(terms)}\n\n{prose(rest)}".strip(), "  ")
        elif body:
            line += ": " + textwrap.indent(prose(body), "  ").lstrip()
        items.append(line)
    return "\n".join(items)


def docstring(item: Any) -> Iterator[str]:
    opening, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(item) or "", flags=re.M)
    yield prose(opening.strip())
    for title, text in zip(sections[::2], map(str.strip, sections[1::2]), strict=True):
        yield f"**{title}**"
        if title == "Examples":
            yield f"```pycon\n{text}\n```"
        else:
            yield prose(text) if title in ("Notes", "References") else entries(text)


def signature(name: str, item: Any) -> str:
    """The call, without the annotations, for which the docstring has plainer words."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(item).parameters.values()
        if parameter.name != "self"
    ]
    call = textwrap.fill(f"{name}{inspect.Signature(parameters)}", 96, subsequent_indent="    ")
    return f"```text\n{call}\n```"


def members(cls: type, described_in: dict[type, type]) -> Iterator[str]:
    """Describe a class's methods. Those of a shared base class are described only once."""
    inherited: dict[type, list[str]] = {}
    for base in (base for base in cls.__mro__ if base.__module__.startswith("concordant")):
        home = described_in.setdefault(base, cls)
        for name in vars(base):
            member = getattr(base, name)
            is_method = inspect.isroutine(member) and not name.endswith("_request")
            if name.startswith("_") or not (is_method or isinstance(member, property)):
                continue
            if not member.__doc__:  # It overrides a method, or is listed under Attributes.
                continue
            if home is not cls:
                inherited.setdefault(home, []).append(f"`{name}`")
                continue
            yield f"#### {cls.__name__}.{name}"
            if is_method:
                yield signature(name, member)
            yield from docstring(member)
    for home, names in inherited.items():
        yield f"**As in {link(home.__name__)}:** {', '.join(names)}."


def link(name: str) -> str:
    return f"[`{name}`](#{name.lower()})"


def build() -> str:
    """Return the page. A name that two modules export is described under the first."""
    contents, body, homes = ["| Module | Names |", "|---|---|"], [], {}
    modules = list(map(import_module, MODULES))
    public = [getattr(module, name) for module in modules for name in module.__all__]
    described_in = {item: item for item in public if inspect.isclass(item)}
    for module in modules:
        names = [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
        contents.append(f"| `{module.__name__}` | {', '.join(map(link, names))} |")
        body += [f"## {module.__name__}", *docstring(module)]
        for name in names:
            if homes.setdefault(name, module) is not module:
                continue
            item = getattr(module, name)
            body += [f"### {name}", signature(name, item), *docstring(item)]
            if inspect.isclass(item):
                body += members(item, described_in)
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
