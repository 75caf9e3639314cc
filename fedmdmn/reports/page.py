"""What a report is made of, and its HTML."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.resources import files
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fedmdmn.reports.figures.layout import Layout
from fedmdmn.reports.words import visible

Tone = Literal["good", "bad", "plain"]

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's palette for colour-blind readers, less its yellow."""


@dataclass(frozen=True)
class Finding:
    headline: str
    detail: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Picture:
    name: str
    svg: Markup
    caption: str


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    folded: bool = True
    """Whether it is folded away if it is long."""


@dataclass(frozen=True)
class Command:
    text: str


Block = str | Finding | Picture | Table | Command | Layout


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    findings: list[Finding]
    sections: dict[str, list[Block]]
    """By heading. An empty one is left out."""
    cautions: list[str] = field(default_factory=list)
    """What the reader must know before the finding, such as that the data is generated."""
    warnings: list[str] = field(default_factory=list)
    outcome: str | None = None
    """What is predicted, if the title does not say."""


def _shown(value: object) -> object:
    return visible(value) if type(value) is str else value


def render(page: Page) -> str:
    return rendered("page.html", "graph.js", page=page, colours=COLOURS)


def rendered(template: str, script_file: str, **values: object) -> str:
    """A template with the style and one script inside it. Users' text stays text."""
    environment = Environment(
        loader=PackageLoader("fedmdmn.reports"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    templates = files("fedmdmn.reports") / "templates"
    style, script = ((templates / name).read_text("utf-8") for name in ("page.css", script_file))
    return environment.get_template(template).render(
        **values,
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
