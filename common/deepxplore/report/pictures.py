"""Seeds, findings and their difference as 8-bit pictures."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import ImageFont

from ..core.arrays import Array
from ..runs.run import Finding, Run
from ..spaces import Space

MODEL_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_RAISED, _LOWERED = np.array([202, 32, 38]), np.array([5, 90, 176])


@cache
def font(size: int = 12) -> ImageFont.FreeTypeFont:
    """Pillow's own has only Latin letters."""
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)


def change_picture(seed: Array, finding: Array) -> Array:
    """White where nothing changed, red where values rose and blue where they fell."""
    change = np.atleast_3d(finding - seed)
    strongest = np.take_along_axis(change, np.abs(change).argmax(axis=2)[..., None], axis=2)
    strength = np.sqrt(np.abs(strongest) / (np.abs(strongest).max() or 1))
    colour = np.where(strongest > 0, _RAISED, _LOWERED)
    return np.rint(255 + strength * (colour - 255)).astype(np.uint8)


def as_picture(space: Space, values: Array) -> Array:
    shares = (np.atleast_3d(values) - space.low) / np.maximum(space.high - space.low, 1e-30)
    return np.rint(np.clip(shares, 0, 1) * 255).astype(np.uint8)


def shown_pair(run: Run, finding: Finding) -> tuple[Space, Array, Array]:
    """A picture's space, seed and finding. Of several pictures, the first that changed."""
    return run.space.form.shown(run.load(finding.seed_file), run.load(finding.file))


def panels(run: Run, space: Space, seed: Array, found: Array) -> list[Array]:
    """The seed, the finding, and the change unless that is one offset, which words say better."""
    pair = [as_picture(space, seed), as_picture(space, found)]
    return pair if run.constraint_kind.shifts_all_values else [*pair, change_picture(seed, found)]
