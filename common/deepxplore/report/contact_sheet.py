"""One picture of the first findings: seed, finding and change, with each model's answer."""

import io
import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps

from ..runs.run import Finding, Run
from .pictures import MODEL_COLOURS, triptych
from .summary import answer_text, changes_text

_SIDE, _GAP, _MARGIN, _LINE, _COLUMNS = 112, 4, 18, 17, 3
_CARD_WIDTH = 3 * _SIDE + 2 * _GAP


def contact_sheet(run: Run, findings: Sequence[Finding] | None = None) -> bytes | None:
    """A PNG, or None if there are no pictures to show."""
    findings = list(islice(run, 12)) if findings is None else findings
    if not findings or not run.space.shows_pictures:
        return None
    columns = min(_COLUMNS, len(findings))
    height = _SIDE + (len(run.model_names) + 1 + bool(run.space.parts)) * _LINE + 6 + _MARGIN
    size = (
        columns * (_CARD_WIDTH + _MARGIN) + _MARGIN,
        math.ceil(len(findings) / columns) * height + _MARGIN,
    )
    sheet = Image.new("RGB", size, "white")
    for number, finding in enumerate(findings):
        row, column = divmod(number, columns)
        corner = (_MARGIN + column * (_CARD_WIDTH + _MARGIN), _MARGIN + row * height)
        sheet.paste(_card(run, finding, height - _MARGIN), corner)
    buffer = io.BytesIO()
    sheet.save(buffer, "PNG")
    return buffer.getvalue()


def _card(run: Run, finding: Finding, height: int) -> Image.Image:
    card = Image.new("RGB", (_CARD_WIDTH, height), "white")
    draw, font = ImageDraw.Draw(card), ImageFont.load_default(13)
    steering = run.oracle.drawn_as == "arrows"
    titles = ("generated seed" if run.record.data.generated else "seed", "finding", "change")
    for panel, pixels in enumerate(triptych(run, finding)):
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
        smooth = Image.Resampling.LANCZOS if image.width > _SIDE / 2 else Image.Resampling.NEAREST
        image = ImageOps.pad(image, (_SIDE, _SIDE), smooth, "white")
        if steering and panel < 2:
            _arrows(image, (finding.seed_outputs, finding.outputs)[panel])
        left = panel * (_SIDE + _GAP)
        card.paste(image, (left, _LINE))
        draw.rectangle((left, _LINE, left + _SIDE - 1, _LINE + _SIDE - 1), outline="#bbbbbb")
        draw.text((left, 0), titles[panel], "#666666", font)
    for index, name in enumerate(run.model_names):
        top = _LINE + _SIDE + 4 + index * _LINE
        dissents = index == finding.dissenter
        after = answer_text(run, finding.outputs[index])
        if finding.confidences:
            after = _fit(after, font, f" ({finding.confidences[index]:.0%})")
        colour = "#ca2026" if dissents else "#222222"
        own = MODEL_COLOURS[index % len(MODEL_COLOURS)] if steering else colour
        before = answer_text(run, finding.seed_outputs[index])
        for panel, (text, fill) in enumerate(((before, "#222222"), (after, colour), (name, own))):
            draw.text((panel * (_SIDE + _GAP), top), _fit(text, font), fill, font)
    if run.space.parts:
        text = _fit(changes_text(run, finding), font, width=_CARD_WIDTH)
        draw.text((0, height - _LINE), text, "#666666", font)
    return card


def _fit(text: str, font: Any, ending: str = "", width: int = _SIDE) -> str:
    text = " ".join(text.split())[:100]
    while len(text) > 1 and font.getlength(text + ending) > width:
        text = text[:-2] + "…"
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
