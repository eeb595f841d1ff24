"""The findings as the page's script gets them. All pictures are inside, as far as a budget goes."""

import base64
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from ..core.arrays import Array
from ..core.errors import InputError
from ..oracles.base import Answers
from ..oracles.detection import kinds_text
from ..runs.run import Finding, Run
from ..spaces.image import png
from .boxes import SIDE, draw_boxes
from .changes import change_text, shown_size, twin_text
from .masks import Masks, draw_masks
from .pictures import MODEL_COLOURS, panels, shown_pair
from .summary import answer_text, answer_texts, difference_text, differing_outputs, in_dispute

_LARGEST_SIDE = 320
_MOST_DETAILED, _MOST_FEATURES = 5000, 500


def gallery(run: Run, budget: int, most: int) -> dict[str, Any]:
    findings = [*islice(run, most)]
    rows, detailed = [_row(run, finding) for finding in findings], 0
    by_size = sorted(range(len(rows)), key=lambda at: shown_size(run, findings[at]))
    for rank, at in enumerate(by_size):
        rows[at]["size"] = rank
    for at in islice(_as_they_are_seen(rows), _MOST_DETAILED):
        details = _details(run, findings[at])
        if (budget := budget - len(str(details))) < 0:
            break
        rows[at] |= details
        detailed += 1
    fields = [*dict.fromkeys(name for row in rows for name in row if row[name] is not None)]
    return {
        "models": run.model_names,
        "colours": MODEL_COLOURS,
        "seedWord": "generated seed" if run.record.data.generated else "seed",
        "boxes": run.oracle.drawn_as == "boxes",
        "columns": run.space.names if any(row.get("rows") for row in rows) else [],
        "detailed": detailed,
        "fields": fields,
        "rows": [[row.get(name) for name in fields] for row in rows],  # Half the size of objects.
    }


def _as_they_are_seen(rows: list[dict[str, Any]]) -> Iterator[int]:
    """First what each order and each group shows first."""
    places = range(len(rows))
    by_gap = sorted(places, key=lambda at: (rows[at]["outside"], -rows[at]["gap"]))
    by_size = sorted(places, key=lambda at: (rows[at]["outside"], rows[at]["size"]))
    ranks: dict[int, int] = {}
    seen: Counter[Any] = Counter()
    for at in by_gap:
        ranks[at] = 4 * seen[group := (rows[at]["apart"], rows[at]["group"])]
        seen[group] += 1
    for order in (by_gap, by_size, by_size[::-1], places):
        ranks |= {at: min(ranks[at], rank // 48) for rank, at in enumerate(order)}
    return iter(sorted(by_gap, key=ranks.__getitem__))


def _group(finding: Finding, before: list[str], after: list[str]) -> str:
    if finding.transform:
        return " and ".join(finding.transform)
    if finding.dissenter is not None and finding.confidences:
        changed = [new for old, new in zip(before, after, strict=True) if new != old]
        return f"{before[0]} → {Counter(changed or after).most_common(1)[0][0]}"
    extra = finding.extra
    return extra.get("layer") or extra.get("probe") or " and ".join(differing_outputs(finding))


def _kind(finding: Finding) -> str | None:
    if "changes_answer" in finding.extra:
        return "changes the answer" if finding.extra["changes_answer"] else "keeps the answer"
    if finding.confidences and finding.dissenter is not None:
        return "narrow gap" if finding.near_tie else "wide gap"
    return None


def _row(run: Run, finding: Finding) -> dict[str, Any]:
    parts, extra = in_dispute(run, finding, finding.answers("outputs")), finding.extra
    before = answer_texts(in_dispute(run, finding, finding.answers("seed_outputs")))
    after = answer_texts(parts)
    kinds = kinds_text(extra.get("differences", {}))
    several = len(run.model_names) > 1 and finding.dissenter is not None
    return {
        "id": finding.id,
        "seed": str(finding.seed),
        "apart": run.model_names[finding.dissenter or 0] if several else None,
        "group": _group(finding, before, after) or None,
        "kind": _kind(finding),
        "before": before,
        "after": after,
        "sure": finding.confidences
        and [round(100 * float(share)) for share in finding.confidences],
        "gap": float(f"{float(finding.gap):.3g}"),
        "gapText": run.oracle.gap_text(float(finding.gap)),
        "line": extra.get("line"),
        "files": [finding.seed_file, finding.file],
        "change": change_text(run, finding),
        "difference": "; ".join(difference_text(*part) for part in parts.items()) or kinds or None,
        "outcome": finding.outcome and finding.outcome.replace("_", " "),
        "label": answer_text(run, extra["label"]) if finding.outcome else None,
        "column": extra.get("changed"),
        "outside": int(finding.outside_data),
    }


def _details(run: Run, finding: Finding) -> dict[str, Any]:
    details: dict[str, Any] = {"loaded": 1}
    try:
        if run.space.shows_pictures:
            space, seed, found = shown_pair(run, finding)
            details["images"] = [*map(data_url, panels(run, space, seed, found))]
            details["change"] = change_text(run, finding, (seed, found))
        if run.oracle.drawn_as == "arrows":
            details["angles"] = [finding.seed_outputs, finding.outputs]
        if not (run.space.is_picture or run.space.form.shows_pictures):
            files = filter(None, (finding.seed_file, finding.file, finding.twin_file))
            inputs = [*map(run.load, files)]
            details |= _changes(run, inputs[0], inputs[1])
            details["rows"] = [*filter(None, map(run.space.form.row, inputs))] or None
            details["twin"] = twin_text(run, finding) or None
        details["masks"] = [*_masks(run, finding)] or None
    except InputError as error:
        return {"error": str(error)}
    if top := finding.extra.get("top"):
        details["top"] = [
            [f"{answer_text(run, int(label))} ({share:.0%})" for label, share in likeliest]
            for likeliest in top
        ]
    return details


def _changes(run: Run, seed: Array, found: Array) -> dict[str, Any]:
    if marked := run.space.form.marked(seed, found):
        return {"texts": marked}
    changes = run.space.form.changes(seed, found)
    return {"changes": changes[:_MOST_FEATURES], "changed": len(changes)}


def drawings(run: Run, finding: Finding, part: Answers) -> Masks | None:
    """Masks or boxes. One detector's are drawn on the seed and on the finding."""
    if part.oracle.drawn_as != "boxes":
        return draw_masks(part, run.model_names)
    found = run.load(finding.file)
    sides = [(name, found, x) for name, x in zip(run.model_names, part.answers, strict=True)]
    if len(sides) == 1:
        seed = run.load(finding.seed_file)
        sides = [("seed", seed, finding.seed_outputs[0]), ("finding", *sides[0][1:])]
    return draw_boxes(run, sides)


def _masks(run: Run, finding: Finding) -> Iterator[Any]:
    """For each output in dispute that is drawn: its name, captioned pictures and legend."""
    for name, part in in_dispute(run, finding, finding.answers("outputs")).items():
        masks = drawings(run, finding, part)
        if masks and part.oracle.drawn_as == "boxes":
            yield [
                name,
                [(x, data_url(np.asarray(y), SIDE)) for x, y in masks.pictures],
                masks.legend,
            ]
        elif masks:
            for _, image in masks.pictures:
                image.thumbnail((_LARGEST_SIDE,) * 2, Image.Resampling.NEAREST, reducing_gap=None)
            pictures = [
                (text, _url("png", png(np.asarray(picture)))) for text, picture in masks.pictures
            ]
            yield [name, pictures, masks.legend]


def _url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def data_url(pixels: Array, largest_side: int = _LARGEST_SIDE) -> str:
    if max(pixels.shape[:2]) <= 64:
        return _url("png", png(pixels))
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
    image.thumbnail((largest_side,) * 2)
    image.save(buffer := io.BytesIO(), "JPEG", quality=85)
    return _url("jpeg", buffer.getvalue())
