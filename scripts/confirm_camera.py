"""Confirms the README's answer on conditions with Keras, Pillow and SciPy, and none of our code.

Run it in the folder where examples/images.py has left its files. Its fog has other patches than
ours and Pillow rounds contrast down, so those figures may differ by a few seeds.
"""

import io
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance
from scipy import ndimage, stats

Picture = NDArray[np.uint8]
LIMIT = 0.05 / 52
"""Bonferroni's, for the untouched seeds and the 51 points of the grid."""


def contrast(picture: Picture, factor: float) -> Picture:
    return np.asarray(ImageEnhance.Contrast(Image.fromarray(picture)).enhance(factor))


def fog(picture: Picture, opacity: float, rng: np.random.Generator) -> Picture:
    depth = ndimage.zoom(rng.uniform(0.6, 1.4, (4, 4)), 8, mode="nearest", grid_mode=True)
    kept = (1 - opacity) ** depth
    return np.asarray(np.rint(kept * picture + (1 - kept) * 215), np.uint8)


def jpeg(picture: Picture, quality: int) -> Picture:
    Image.fromarray(picture).save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


def rotation(picture: Picture, degrees: float) -> Picture:
    turned = ndimage.rotate(picture.astype(float), degrees, reshape=False, order=5, mode="reflect")
    return np.asarray(np.rint(turned).clip(0, 255), np.uint8)


def camera(folder: Path = Path()) -> bool:
    """Whether new.keras is worse where the verdict says so, and not under rotation."""
    paths = sorted(folder.glob("photos/*/*.png"))
    pictures = [np.asarray(Image.open(path)) for path in paths]
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    models = [keras.saving.load_model(folder / f"{name}.keras") for name in ("old", "new")]
    cases: list[tuple[str, Callable[[Picture], Picture], bool]] = [
        ("untouched", np.asarray, False),
        ("contrast at 0.4 times", partial(contrast, factor=0.4), True),
        ("fog at 40% opaque", partial(fog, opacity=0.4, rng=np.random.default_rng(0)), True),
        ("jpeg at quality 30", partial(jpeg, quality=30), True),
        ("rotation by 10 degrees", partial(rotation, degrees=10), False),
        ("rotation by -10 degrees", partial(rotation, degrees=-10), False),
    ]
    confirmed = True
    for title, change, named in cases:
        inputs = np.stack([change(picture) for picture in pictures])[..., None] / 255
        old, new = (model.predict(inputs, verbose=0).argmax(axis=1) == labels for model in models)
        worse, better = int((old & ~new).sum()), int((new & ~old).sum())
        is_worse = bool(stats.binom.sf(worse - 1, worse + better, 0.5) <= LIMIT)
        confirmed &= is_worse == named
        print(
            f"{title}: old {old.mean():.1%}, new {new.mean():.1%}; worse on {worse} and better on "
            f"{better} ({'confirmed' if is_worse == named else 'NOT confirmed'})"
        )
    return confirmed


if __name__ == "__main__":
    sys.exit(0 if camera() else 1)
