"""report.html: one file that needs no network, with one design for every kind of run.

Findings travel as JSON and are drawn a screenful at a time, always as text nodes, so the page
stays quick and users' names stay text.
"""

import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from ..runs import layout
from ..runs.run import Run
from .answer import Answer, Section
from .examples import already_differing
from .gallery import gallery
from .glossary import terms_in
from .paths import without_paths
from .pictures import MODEL_COLOURS
from .summary import origin, percent

PICTURE_BYTES = 12 * 2**20
"""Mail servers commonly take 20 MB, and an attachment grows by a third on its way."""


def render(
    run: Run, answer: Answer, picture_bytes: int = PICTURE_BYTES, most_rows: int = 50_000
) -> str:
    here, private = Path(__file__).parent, without_paths(run)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([here, here.parent / "questions"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: private(value) if type(value) is str else value,
    )
    environment.filters.update(
        percent=percent,
        ranges=_ranges,
        part_text=_part_text,
        code=lambda text: _code(private(text)),
        count="{:,}".format,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    uncovered, data = run.folder / layout.UNCOVERED, gallery(run, picture_bytes, most_rows)

    data["rows"] = [[private(x) if isinstance(x, str) else x for x in row] for row in data["rows"]]

    def drawn(section: Section) -> Markup:
        template, context = section
        return Markup(environment.get_template(template).render(parts, **context))

    parts = {
        "run": run,
        "summary": answer.summary,
        "answer": answer,
        "origin": origin(run, answer.roles),
        "drawn": drawn,
        "colours": MODEL_COLOURS,
        "data": data,
        "uncovered": layout.read_json(uncovered) if uncovered.exists() else {},
        "already": [*already_differing(run)],
    }
    header, sections = (
        environment.get_template(name).render(parts) for name in ("answer.html", "sections.html")
    )
    in_gallery = " ".join(term for term in ("gap", "apart", "outcome") if term in data["fields"])
    in_gallery += " narrow gap" * bool(answer.summary.near_ties and not answer.text)
    return environment.get_template("page.html").render(
        parts,
        header=Markup(header),
        sections=Markup(sections),
        links=re.findall(r'<section id="(.*?)">\s*<h2>(.*?)</h2>', sections),
        terms=terms_in(Markup(header + sections).striptags() + f" {in_gallery}"),
        style=(here / "page.css").read_text("utf-8"),
        script=(here / "page.js").read_text("utf-8"),
    )


def _code(text: str) -> Markup:
    """Messages put commands in backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _part_text(record: dict[str, Any]) -> str:
    """A recorded part with its settings, less those that are tables."""
    words = [record["name"]]
    for key, value in record.items():
        if isinstance(value, dict) and all(
            isinstance(v, dict) and "name" in v for v in value.values()
        ):
            words += [f"{name} ({_part_text(part)})" for name, part in value.items()]
        elif isinstance(value, dict):
            words += [f"{name} {item}" for name, item in value.items()]
        elif key not in ("name", "layout") and value not in (None, []):
            words.append(f"{key} {value}")
    return ", ".join(words)


def _ranges(numbers: list[int], most: int = 12) -> str:
    """Sorted numbers as "0–3, 7", cut short after `most` parts."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    parts = [str(low) if low == high else f"{low}–{high}" for low, high in spans[:most]]
    return ", ".join(parts) + (", … (see uncovered.json)" if len(spans) > most else "")
