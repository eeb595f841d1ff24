"""A kind of input is one class and one line in the registry."""

from pathlib import Path

import numpy as np
import pytest

import deepxplore as dx
from deepxplore.spaces import SPACES, Form


class Melody(Form):
    """Notes as semitones, saved as a line of text."""

    suffix = ".notes"

    def encode(self, values):
        return " ".join(str(int(note)) for note in values).encode()

    def decode(self, path):
        return np.array(path.read_text().split(), float)

    def washed_out(self, seeds, inputs, rule):
        return inputs[:, 0] != seeds[:, 0]  # The first note sets the key.

    def changes(self, seed, finding, part=""):
        moved = np.flatnonzero(seed != finding)
        return [(f"note {at + 1}", f"{seed[at]:g}", f"{finding[at]:g} semitones") for at in moved]


def above(pitch):
    return lambda notes: np.stack([pitch - notes[:, 2], notes[:, 2] - pitch], axis=1)


def test_a_new_space_is_searched_reported_and_replayed(monkeypatch):
    monkeypatch.setitem(SPACES, "melody", Melody)
    notes = np.array([[60, 62, 64], [55, 59, 63], [57, 60, 62]], "float32")
    seeds = dx.Seeds(dx.Space("melody", (3,), 0, 127, grid=1), range(3), notes.__getitem__)
    models = [above(65.5), above(90.5)]
    run = dx.explore(models, seeds, output="logits", constraint=dx.Linf(epsilon=6), out="run")
    assert run.findings and dx.replay("run", models).ok
    for finding in run:
        saved = [int(note) for note in Path("run", finding.file).read_text().split()]
        assert finding.file.endswith(".notes")
        assert saved[0] == notes[finding.seed, 0] and 65.5 < saved[2] < 90.5
    assert "semitones" in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("space", "values", "suffix"),
    [
        (dx.Space.image(1, 2, 1), [[[3], [250]]], ".png"),
        (dx.Space("array", (2,), -1, 1), [0.25, -1], ".npy"),
        (dx.Space("table", (2,), 0, 9, 0, np.ones(2), ["a", "b"]), [0.1, 7], ".json"),
        (dx.Space.binary(["a", "b", "c"]), [0, 1, 0], ".json"),
        (dx.Space.of_parts({"file": dx.Space.image(1, 2, 1)}), [3, 250], ".npz"),
    ],
)
def test_each_space_reads_what_it_saved(space, values, suffix):
    path = Path(f"input{space.suffix}")
    path.write_bytes(space.encode(np.array(values, space.dtype)))
    assert path.suffix == suffix
    assert dx.Space.from_config(space.to_config()).decode(path).tolist() == values
    path.write_bytes(b"{")
    with pytest.raises(dx.InputError, match="cannot be read as a saved input"):
        space.decode(path)
