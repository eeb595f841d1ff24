"""report.html: one page that needs no network.

Findings travel as JSON and are drawn a screenful at a time, always as text nodes, so the page
stays quick and users' names stay text.
"""

import base64
import heapq
import io
from collections import Counter
from importlib.resources import files
from itertools import islice
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from ..core.arrays import Array
from ..core.errors import InputError
from ..judging.batch import ALREADY_DISAGREED
from ..runs import layout
from ..runs.inputs import png
from ..runs.run import Finding, Run
from . import check, robustness
from .masks import draw_masks
from .pictures import MODEL_COLOURS, as_picture, triptych
from .summary import (
    answer_text,
    answer_texts,
    changed_features,
    difference_text,
    differing_outputs,
    in_dispute,
    percent,
    summarise,
    twin_text,
)
from .tables import changed_columns, table_answer

_THUMBNAIL = 160
_MOST_PICTURES = 600
_MOST_FEATURES = 12


def render(run: Run, picture_bytes: int = 8 * 2**20, most_rows: int = 50_000) -> str:
    rows = [_row(run, finding) for finding in islice(run, most_rows)]
    _add_details(run, rows, picture_bytes)
    uncovered = run.folder / layout.UNCOVERED
    resources = files(__package__)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(percent=percent, ranges=_ranges, part_text=_part_text)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html").render(
        run=run,
        summary=summarise(run),
        check=_check(run),
        answer=_answer(run),
        table=table_answer(run),
        columns=changed_columns(run),
        colours=MODEL_COLOURS,
        listed=len(rows),
        uncovered=layout.read_json(uncovered) if uncovered.exists() else {},
        already=[
            (row["seed"], [answer_text(run, answer) for answer in row["outputs"]])
            for row in islice(run.rows(ALREADY_DISAGREED), 200)
        ],
        data={
            "models": run.model_names,
            "colours": MODEL_COLOURS,
            "pictures": run.space.kind == "image",
            "steering": run.oracle.drawn_as == "arrows",
            "seedWord": "generated seed" if run.record.data.generated else "seed",
            "sizeBy": 0 if len(run.space.shape) == 1 else 1,
            "rows": rows,
        },
        style=resources.joinpath("page.css").read_text("utf-8"),
        script=resources.joinpath("page.js").read_text("utf-8"),
    )


def _answer(run: Run) -> dict[str, Any] | None:
    if (own := run.robustness) is None:
        return None
    return {
        "verdict": robustness.verdict(run, own),
        "facts": robustness.facts(run, own),
        "measure": robustness.measure(own),
        "charts": robustness.charts(own),
    }


def _check(run: Run) -> dict[str, Any] | None:
    if (own := run.check) is None:
        return None

    def picture(file: str) -> str | None:
        return _data_url(as_picture(run.space, run.load(file))) if run.space.is_picture else None

    return {
        "headline": check.headline(own),
        "why": check.why_it_failed(own),
        "facts": check.facts(own),
        "chart": check.chart(own),
        "evidence": [(shown, picture(shown.file)) for shown in own.evidence],
    }


def _row(run: Run, finding: Finding) -> list[Any]:
    """A finding as a list, in the order that page.js unpacks: half the size of an object."""
    parts = in_dispute(run, finding, finding.answers("outputs"))
    before = answer_texts(in_dispute(run, finding, finding.answers("seed_outputs")))
    after = answer_texts(parts)
    group = (
        finding.extra.get("layer")
        or finding.extra.get("probe")
        or " and ".join(differing_outputs(finding))
    )
    if finding.transform:
        group = " and ".join(finding.transform)
    elif finding.dissenter is not None and finding.confidences:
        changed = [new for old, new in zip(before, after, strict=True) if new != old]
        group = f"{before[0]} → {Counter(changed or after).most_common(1)[0][0]}"
    return [
        finding.id,
        str(finding.seed),
        finding.dissenter,
        group,
        before,
        after,
        finding.confidences and [round(value, 3) for value in finding.confidences],
        [float(f"{finding.distance[norm]:.6g}") for norm in ("l0", "l1", "linf")],
        float(f"{float(finding.gap):.4g}"),
        int(finding.near_tie),
        [finding.seed_file, finding.file],
        "; ".join(difference_text(name, part) for name, part in parts.items()),
        {
            "transform": robustness.transform_text(run, finding.transform or {}),
            "outcome": finding.outcome,
            "label": answer_text(run, finding.extra["label"]) if finding.outcome else None,
            "columns": finding.extra.get("changed", []),
            "outside": int(finding.outside_data),
        },
    ]


def _add_details(run: Run, rows: list[list[Any]], budget: int) -> None:
    """Embed pictures or changed features, first for what each view of the page shows first."""
    count = _MOST_PICTURES if run.space.shows_pictures else min(len(rows), 5000)
    views = [
        heapq.nlargest(
            count, range(len(rows)), key=lambda at: (-rows[at][12]["outside"], rows[at][8])
        ),
        heapq.nsmallest(count, range(len(rows)), key=lambda at: rows[at][7][1]),
        list({(row[2], row[3]): at for at, row in enumerate(rows)}.values())[:count],
    ]
    interleaved = (view[rank] for rank in range(count) for view in views if rank < len(view))
    order = list(dict.fromkeys(interleaved))[:count]
    wanted = set(order)
    findings = {at: finding for at, finding in enumerate(run) if at in wanted}
    for at in order:
        try:
            detail: dict[str, Any] = {}
            if run.space.shows_pictures:
                detail["images"] = [_data_url(p) for p in triptych(run, findings[at])]
            if not run.space.is_picture:
                changes = changed_features(run, findings[at])
                detail["changes"] = changes[:_MOST_FEATURES]
                detail["twin"] = twin_text(run, findings[at])
                if run.space.parts:  # A picture's values take one row together.
                    detail["total"] = len(changes)
            if masks := _masks(run, findings[at]):
                detail["masks"] = masks
        except InputError as error:
            detail = {"error": str(error)}
        rows[at].append(detail)
        budget -= len(str(detail))
        if budget < 0:
            return


def _masks(run: Run, finding: Finding) -> list[Any]:
    """For each segmentation in dispute: its name, captioned pictures and legend."""
    result = []
    for name, part in in_dispute(run, finding, finding.answers("outputs")).items():
        if masks := draw_masks(part, run.model_names):
            pictures = [(caption, _mask_url(image)) for caption, image in masks.pictures]
            result.append([name, pictures, masks.legend])
    return result


def _mask_url(image: Image.Image) -> str:
    image.thumbnail((2 * _THUMBNAIL,) * 2, Image.Resampling.NEAREST, reducing_gap=None)
    return "data:image/png;base64," + base64.b64encode(png(np.asarray(image))).decode()


def _part_text(record: dict[str, Any]) -> str:
    """A recorded part with its settings, less those that are tables."""
    words = [record["name"]]
    for key, value in record.items():
        if isinstance(value, dict) and all(
            isinstance(v, dict) and "name" in v for v in value.values()
        ):
            words += [f"{name} ({_part_text(own)})" for name, own in value.items()]
        elif isinstance(value, dict):
            words += [f"{name} {own}" for name, own in value.items()]
        elif key not in ("name", "layout") and value not in (None, []):
            words.append(f"{key} {value}")
    return ", ".join(words)


def _data_url(pixels: Array) -> str:
    if max(pixels.shape[:2]) <= 64:
        return "data:image/png;base64," + base64.b64encode(png(pixels)).decode()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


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
