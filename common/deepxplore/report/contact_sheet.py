"""One picture of the first findings: seed, finding and change, with each model's answer."""

import heapq
import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from ..core.arrays import Array
from ..runs.run import Finding, Run
from .changes import change_text, changes_text
from .gallery import drawings
from .pictures import MODEL_COLOURS, font, panels, shown_pair
from .summary import difference_text, in_dispute

_SIDE, _GAP, _MARGIN, _LINE, _COLUMNS = 112, 4, 18, 17, 3
_CARD_WIDTH = 3 * _SIDE + 2 * _GAP
_INK, _GREY, _RED = "#222222", "#666666", "#ca2026"


def contact_sheet(run: Run, findings: Sequence[Finding] | None = None) -> bytes | None:
    """A PNG, or None if there are no pictures to show."""
    if findings is None:
        findings = heapq.nsmallest(12, run, key=lambda finding: finding.outside_data)
    if not findings or not run.space.shows_pictures:
        return None
    cards = [_card(run, finding) for finding in findings]
    rows = [cards[first : first + _COLUMNS] for first in range(0, len(cards), _COLUMNS)]
    heights = [max(card.height for card in row) + _MARGIN for row in rows]
    width, key = _COLUMNS * (_CARD_WIDTH + _MARGIN) + _MARGIN, _key(run)
    top = 2 * _MARGIN + _LINE * len(key)
    sheet = Image.new("RGB", (width, top + sum(heights)), "white")
    for number, text in enumerate(key):
        place = (_MARGIN, _MARGIN + number * _LINE)
        ImageDraw.Draw(sheet).text(place, _fit(text, width=width - 2 * _MARGIN), _INK, font())
    for number, card in enumerate(cards):
        row, column = divmod(number, _COLUMNS)
        sheet.paste(card, (_MARGIN + column * (_CARD_WIDTH + _MARGIN), top + sum(heights[:row])))
    buffer = io.BytesIO()
    sheet.save(buffer, "PNG")
    return buffer.getvalue()


def _key(run: Run) -> list[str]:
    names = [f"Model {at} is {name}." for at, name in enumerate(run.model_names, 1)]
    marked = " Red text marks the one that stands apart." * (len(names) > 1)
    colours = " In the change, red rose and blue fell." * (
        not run.constraint_kind.shifts_all_values
    )
    return [*names, f"Below each picture are the models' answers.{marked}{colours}"]


def _card(run: Run, finding: Finding) -> Image.Image:
    """Strips, one below the other: the inputs, and then each output that is in dispute."""
    space, seed, found = shown_pair(run, finding)
    title, change = f"#{finding.id} from {finding.seed}", change_text(run, finding, (seed, found))
    strips = [_line([(_fit(text, width=_CARD_WIDTH), _INK)]) for text in (title, change)]
    strips += _panels(_inputs(run, finding, panels(run, space, seed, found)))
    before = in_dispute(run, finding, finding.answers("seed_outputs"))
    for name, part in in_dispute(run, finding, finding.answers("outputs")).items():
        if text := difference_text(name, part):
            strips.append(_line([(text, _INK)]))
        strips += _answers(run, finding, before[name].texts, part.texts)
        if masks := drawings(run, finding, part):
            squares = [
                (title, _square(picture, smooth=run.oracle.drawn_as == "boxes"))
                for title, picture in masks.pictures
            ]
            strips += _panels(squares) + _legend(masks.legend)
    if run.space.parts:
        strips.append(_line([(_fit(changes_text(run, finding), width=_CARD_WIDTH), _GREY)]))
    return Image.fromarray(np.concatenate([np.asarray(strip) for strip in strips]))


def _inputs(run: Run, finding: Finding, pictures: list[Array]) -> list[tuple[str, Image.Image]]:
    titles = ("generated seed" if run.record.data.generated else "seed", "finding", "change")
    images = []
    for pixels in pictures:
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
        images.append(_square(image, smooth=image.width > _SIDE / 2))
    if run.oracle.drawn_as == "arrows":
        _arrows(images[0], finding.seed_outputs)
        _arrows(images[1], finding.outputs)
    return list(zip(titles, images, strict=False))


def _square(image: Image.Image, *, smooth: bool) -> Image.Image:
    method = Image.Resampling.LANCZOS if smooth else Image.Resampling.NEAREST
    return ImageOps.pad(image, (_SIDE, _SIDE), method, "white")


def _panels(titled: Sequence[tuple[str, Image.Image]]) -> list[Image.Image]:
    strips = []
    for row in (titled[first : first + 3] for first in range(0, len(titled), 3)):
        strip = Image.new("RGB", (_CARD_WIDTH, _SIDE + _GAP), "white")
        for column, (_, image) in enumerate(row):
            left = column * (_SIDE + _GAP)
            strip.paste(image, (left, 0))
            ImageDraw.Draw(strip).rectangle((left, 0, left + _SIDE - 1, _SIDE - 1), None, "#bbbbbb")
        strips += [_line([(_fit(title), _GREY) for title, _ in row]), strip]
    return strips


def _answers(
    run: Run, finding: Finding, before: Sequence[str], after: Sequence[str]
) -> list[Image.Image]:
    lines, steering = [], run.oracle.drawn_as == "arrows"
    for index in range(len(run.model_names)):
        sureness = f" ({finding.confidences[index]:.0%})" if finding.confidences else ""
        colour = _RED if index == finding.dissenter else _INK
        swatch = MODEL_COLOURS[index % len(MODEL_COLOURS)] if steering else colour
        texts = (_fit(before[index]), _fit(after[index], sureness), f"model {index + 1}")
        lines.append(_line(list(zip(texts, (_INK, colour, swatch), strict=True))))
    return lines


def _legend(keys: Sequence[tuple[str, str]]) -> list[Image.Image]:
    lines = []
    for row in (keys[first : first + 3] for first in range(0, len(keys), 3)):
        lines.append(_line([(_fit(name, width=_SIDE - _LINE), _INK) for name, _ in row], _LINE))
        for column, (_, colour) in enumerate(row):
            left = column * (_SIDE + _GAP)
            lines[-1].paste(colour, (left, 2, left + 12, 14))
    return lines


def _line(cells: Sequence[tuple[str, str]], indent: int = 0) -> Image.Image:
    """Texts with their colours, in the columns of the panels."""
    line = Image.new("RGB", (_CARD_WIDTH, _LINE), "white")
    for column, (text, colour) in enumerate(cells):
        ImageDraw.Draw(line).text((column * (_SIDE + _GAP) + indent, 0), text, colour, font())
    return line


def _fit(text: str, ending: str = "", width: int = _SIDE) -> str:
    """Long names often differ only at their ends, so the middle gives way."""
    whole = text = " ".join(text.split())
    kept = min(len(whole), 300)
    while kept > 2 and font().getlength(text + ending) > width:
        kept -= 1
        text = f"{whole[: kept - kept // 2]}…{whole[-(kept // 2) :]}"
    return text + ending


def _arrows(image: Image.Image, angles: Sequence[float]) -> None:
    """An arrow per model from the bottom centre. Positive angles steer left."""
    draw = ImageDraw.Draw(image)
    for index, angle in enumerate(angles):
        colour = MODEL_COLOURS[index % len(MODEL_COLOURS)]
        start = (_SIDE / 2, _SIDE - 2.0)
        tip = (start[0] - 60 * math.sin(angle), start[1] - 60 * math.cos(angle))
        barbs = [
            (tip[0] + 10 * math.sin(angle + turn), tip[1] + 10 * math.cos(angle + turn))
            for turn in (-0.45, 0.45)
        ]
        draw.line((start, tip), colour, 3)
        draw.polygon((tip, *barbs), colour, "white")
