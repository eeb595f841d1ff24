"""Udacity's challenge 2: camera frames named by their time, and true steering angles."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

import deepxplore as dx
from deepxplore import toolkit

SHAPE = (100, 100, 3)
# Neighbouring frames are near copies, so whole blocks of time are held out.
_BLOCK_SECONDS, _BLOCKS_PER_CYCLE, _GUARD_SECONDS = 10, 5, 0.5
_LABEL_FILES = ("ch2_final_evaluation.csv", "interpolated.csv")
_NOT_LABELS = (
    "final_example.csv is Udacity's example submission, which is random noise and not the true "
    "angles."
)
_REMEDY = "`deepxplore fetch driving` gets the frames and CH2_final_evaluation.csv."


def remote_files() -> list[toolkit.Remote]:
    angles = toolkit.github_file(
        "udacity/self-driving-car",
        "aa7fe7a77d397de27bf8d2ce0e48576337b162f0",
        "challenges/challenge-2/CH2_final_evaluation.csv",
        "sha256:804399465513428de827deb661e4fc0008d1fbda8dd1a8748f64288d90504e14",
    )
    commit = "7ab6a0246c9244195f11ce37ed60b35a1132208e"
    return [
        angles,
        *toolkit.github_folder("peikexin9/deepxplore", commit, "Driving/testing/center", "center"),
    ]


def _stem(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/").removesuffix(".gz")).stem


def _is_centre(name: str) -> bool:
    return not {"left", "right"} & set(name.replace("\\", "/").split("/"))


def _read_angles(file: toolkit.Entry) -> dict[str, float]:
    table = toolkit.Table(file, ("steering_angle", "angle"))
    training_layout = "filename" in table
    names = table.texts("filename" if training_layout else "frame_id")
    angles = table.numbers(["angle" if training_layout else "steering_angle"])[:, 0]
    # The example submission under another name: a real wheel does not jump between frames.
    if len(angles) > 1000 and not training_layout:
        ordered = angles[np.argsort(names)]
        if np.var(np.diff(ordered)) > np.var(ordered):
            raise dx.InputError(f"The angles in {file} are noise. {_NOT_LABELS} {_REMEDY}")
    pairs = zip(names, angles.tolist(), strict=True)
    return {_stem(name): angle for name, angle in pairs if _is_centre(name)}


def read_frames(path: Path) -> dx.Seeds:
    """The centre camera's frames, labelled with their angles (NaN where there is none)."""
    if path.name.lower().removesuffix(".gz") == "final_example.csv":
        raise dx.InputError(f"{path} cannot be used: {_NOT_LABELS} {_REMEDY}")
    files = toolkit.list_files(path.parent if ".csv" in path.suffixes else path)
    images = [file for file in toolkit.image_files(files) if _is_centre(file.relative)]
    # A frame may be there twice, in two sizes. Keep the copy in the camera's own folder.
    images.sort(key=lambda file: "center/" in file.relative)
    frames = dict(sorted({_stem(file.relative): file for file in images}.items()))
    seeds = toolkit.image_seeds(list(frames.values()), str(path), SHAPE)

    angles: dict[str, float] = {}
    for file in files:
        if file.name in _LABEL_FILES:
            angles |= _read_angles(file)
    misled = not angles and any(file.name == "final_example.csv" for file in files)
    labels = np.array([angles.get(name, np.nan) for name in frames])
    return replace(seeds, names=list(frames), labels=labels, notes=(_NOT_LABELS,) * misled)


def split(frames: dx.Seeds) -> tuple[dx.Array, dx.Array]:
    """Positions of the training and of the held-out frames, by the time in their names."""
    times = [int(name) / 1e9 if str(name).isdecimal() else np.nan for name in frames.names]
    cycle = _BLOCK_SECONDS * _BLOCKS_PER_CYCLE
    phase = np.array(times) % cycle
    training = (phase >= _BLOCK_SECONDS + _GUARD_SECONDS) & (phase < cycle - _GUARD_SECONDS)
    return np.flatnonzero(training), np.flatnonzero(phase < _BLOCK_SECONDS)


def held_out_seeds(path: Path) -> dx.Seeds:
    frames = read_frames(path)
    training, held_out = split(frames)
    if len(held_out) and len(training):
        return replace(frames.select(held_out), source=f"{path}, held-out blocks of time")
    note = "These frames do not span training and held-out blocks of time, so all are seeds."
    return replace(frames, notes=(*frames.notes, note))


def labelled_split(path: Path) -> list[tuple[dx.Array, dx.Array]]:
    """Images and angles for training, and for testing."""
    frames = read_frames(path)
    angles, parts = frames.labels, []
    assert angles is not None
    for positions in split(frames):
        positions = positions[np.isfinite(angles[positions])]
        if not len(positions):
            cause = (
                " ".join(frames.notes)
                or "Frames from over 50 s of driving and their angles are needed."
            )
            raise dx.InputError(f"{path} has too few frames with true angles. {cause} {_REMEDY}")
        images = np.empty((len(positions), *SHAPE), np.uint8)
        for row, position in enumerate(positions):
            images[row] = frames.read(position)
        parts.append((images, angles[positions].astype(np.float32)))
    return parts
