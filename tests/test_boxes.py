"""The oracle for detectors, on boxes worked out by hand, and mAP beside pycocotools."""

import json
import zipfile

import numpy as np
import pytest

import deepxplore as dx
from deepxplore.constraints.each_photo import bound_to
from deepxplore.core.boxes import Detections, read_header, suppressed
from deepxplore.spaces.photo import as_row, photo_space, pixels_of

CAT, DOG = [10, 10, 50, 50, 0.9, 1], [60, 20, 90, 80, 0.8, 2]


def seen(*boxes, **options):
    return Detections(np.array(boxes, float).reshape(-1, 6), (100, 100), **options)


def kinds(*sides):
    return sorted(pair.kind for pair in dx.Detection().differences(sides))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([CAT, DOG], [DOG, CAT], []),
        ([], [], []),
        ([CAT, DOG], [CAT], ["missed"]),
        ([CAT], [CAT, DOG], ["extra"]),
        ([CAT], [CAT, CAT], ["extra"]),
        ([CAT], [[10, 10, 50, 50, 0.9, 2]], ["other class"]),
        ([CAT], [[30, 10, 70, 50, 0.9, 1]], ["moved"]),
        ([CAT], [[55, 55, 95, 95, 0.9, 1]], ["extra", "missed"]),
        # Just either side of the threshold, and far either side.
        ([[*CAT[:4], 0.53, 1]], [[*CAT[:4], 0.47, 1]], []),
        ([[*CAT[:4], 0.52, 1]], [], []),
        ([CAT], [[*CAT[:4], 0.47, 1]], ["missed"]),
        # Suppression kept the other of two near duplicates.
        ([CAT], [[14, 12, 54, 52, 0.89, 1]], []),
        ([CAT, [*CAT[:4], 0.45, 1]], [[12, 10, 52, 50, 0.9, 1]], []),
        ([[-5, -5, 50, 120, 0.9, 1]], [[0, 0, 50, 100, 0.9, 1]], []),
    ],
)
def test_differences_are_named(first, second, expected):
    assert kinds(seen(*first), seen(*second)) == expected
    scores = np.stack([seen(*first).scores(), seen(*second).scores()])[:, None]
    assert (dx.Detection().margin(scores) > 0).item() == bool(expected)


def test_boxes_follow_a_shift_and_what_leaves_or_is_mirrored_does_not_count():
    right = np.array([[1, 0, 35], [0, 1, 0], [0, 0, 1]])
    moved, mirrored = [45, 10, 85, 50, 0.9, 1], [0, 10, 25, 50, 0.9, 1]
    assert kinds(seen(CAT, DOG), seen(moved, mirrored, geometry=right)) == []
    assert kinds(seen(CAT, DOG), seen(mirrored, geometry=right)) == ["missed"]


@pytest.mark.parametrize(
    "transform",
    [
        {"rotation": 14},
        {"scale": 0.85, "shift_x": 9},
        {"rotation": -11, "shift_y": -7, "scale": 1.2},
    ],
)
def test_the_geometry_says_where_the_pixels_went(transform):
    photo, space = np.full((90, 140, 3), 20), photo_space(90 * 150)
    photo[26:32, 88:94] = 220
    transforms = bound_to(dx.Camera(), space).transforms()
    [row] = transforms.apply(as_row(photo, space.size)[None], transforms.listed(transform)[None])
    spot = np.argwhere(pixels_of(row)[..., 0] > 120).mean(axis=0)[::-1] + 0.5
    assert (read_header(row)[1] @ [91, 29, 1])[:2] == pytest.approx(spot, abs=0.5)


def test_suppression_equals_torchvisions():
    import torch
    from torchvision.ops import batched_nms

    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 60, (300, 2))
    sizes, scores, labels = (
        rng.uniform(10, 40, (300, 2)),
        rng.random(300),
        rng.integers(3, size=300),
    )
    boxes = np.column_stack([corners, corners + sizes, scores, labels])
    kept = batched_nms(*map(torch.tensor, (boxes[:, :4], scores, labels)), 0.45)
    assert np.array_equal(suppressed(boxes, 0.45), boxes[kept])


def test_map_equals_pycocotools_on_real_annotations(shared):
    """The detector gives the true boxes, jittered, with some lost and some in another class."""
    from PIL import Image
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    archive, file = shared / "data/coco/images.zip", shared / "data/coco/instances.json"
    coco, rng, results, by_pixels = COCO(file), np.random.default_rng(0), [], {}
    for image in json.loads(file.read_text())["images"]:
        own = [
            {
                "image_id": image["id"],
                "bbox": (np.array(x["bbox"]) * rng.normal(1, 0.04, 4)).astype("f").tolist(),
                "score": rng.random(),
                "category_id": x["category_id"] if rng.random() < 0.9 else 1,
            }
            for x in coco.imgToAnns[image["id"]] * 2
            if rng.random() < 0.6
        ]
        with zipfile.ZipFile(archive) as photos, photos.open(image["file_name"]) as stream:
            by_pixels[np.asarray(Image.open(stream).convert("RGB")).tobytes()] = own
        results += own

    def detect(photos):
        own = by_pixels[photos[0].tobytes()]
        boxes = [[x, y, x + w, y + h] for x, y, w, h in (one["bbox"] for one in own)]
        scores, labels = ([one[key] for one in own] for key in ("score", "category_id"))
        return [{"boxes": boxes, "scores": scores, "labels": labels}]

    evaluation = COCOeval(coco, coco.loadRes(results), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    options = {"constraint": dx.Lighting(), "method": dx.Random(iterations=1), "report": False}
    [ours] = dx.explore([detect], archive, labels=file, output="detection", **options).info["map"]
    assert 0.1 < ours["mean"] < 0.9
    got = [ours["mean"], ours["at_half"], *ours["by_size"].values()]
    assert got == pytest.approx(evaluation.stats[[0, 1, 3, 4, 5]], abs=1e-6)
