"""The inputs of a model that takes several. They travel as one row, and are saved as `.npz`."""

import io
import zipfile
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.text import plural
from .base import Space
from .form import Change, Form


class SeveralForm(Form):
    suffix = ".npz"

    def encode(self, values: Array) -> bytes:
        # np.savez would take an input named "file" for its first argument.
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, array in self.space.split(values).items():
                with archive.open(f"{name}.npy", "w") as stream:
                    np.save(stream, array, allow_pickle=False)
        return buffer.getvalue()

    def decode(self, path: Path) -> Array:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            parts = [
                part.from_given(arrays[name]).reshape(part.size)
                for name, part in self.space.parts.items()
            ]
        return np.concatenate(parts, dtype=self.space.dtype)

    def washed_out(self, seeds: Array, inputs: Array, rule: int) -> Array:
        space, spoilt = self.space, np.zeros(len(seeds), bool)
        for name, part in space.parts.items():
            spoilt |= part.washed_out(space.part(name, seeds), space.part(name, inputs), rule)
        return spoilt

    def changes(self, seed: Array, finding: Array, part: str = "") -> list[Change]:
        changes: list[Change] = []
        for name, space in self.space.parts.items():
            before, after = seed[self.space.spans[name]], finding[self.space.spans[name]]
            if not space.has_pixels:
                changes += space.form.changes(before, after, name)
            elif count := int((before != after).sum()):
                changes.insert(0, (name, "", f"{plural(count, 'value')} changed"))
        return changes

    def shown(self, seed: Array, finding: Array) -> tuple[Space, Array, Array]:
        """The first picture that changed."""
        space = self.space
        if names := [name for name, part in space.parts.items() if part.is_picture]:
            name = max(names, key=lambda name: bool(space.part(name, seed != finding).any()))
            return space.parts[name], space.part(name, seed), space.part(name, finding)
        return space, seed, finding
