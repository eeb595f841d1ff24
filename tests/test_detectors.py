"""`check` and `run` on detectors, held against the pipelines that their owners would write."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

import deepxplore as dx
from benchmarks.detectors import is_right, yolo_cases
from helpers import assert_refused
from samples import detectors as make

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    return make.trained()


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return make.write_photographs(tmp_path_factory.mktemp("scenes") / "photos", 16)


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    return make.export(model, tmp_path_factory.mktemp("yolo") / "yolo.onnx")


def blind_in_the_dark(detect):
    def dimmed(photos):
        [found] = detect(photos)
        return [found | {"scores": found["scores"] * (1 if photos.mean() > 72 else 0.2)}]

    return dimmed


def assert_listed(listed, detect, file):
    [found] = detect(np.asarray(Image.open(file))[None])
    sure = found["scores"] >= 0.4
    assert listed["labels"] == found["labels"][sure].tolist()
    assert np.allclose(listed["scores"], found["scores"][sure], atol=1e-3)
    assert np.allclose(np.reshape(listed["boxes"], (-1, 4)), found["boxes"][sure], atol=0.05)


def test_sound_copies_pass_and_faults_get_their_cause(model, photos, tmp_path):
    wrong = {}
    for number, case in enumerate(yolo_cases(model, tmp_path, photos)):
        if not is_right(case, result := case.check(photos, tmp_path / str(number), report=False)):
            wrong[case.name] = str(result)
    assert not wrong and number >= 30


def test_a_file_read_as_its_owner_says_is_sound(model, photos, tmp_path):
    file = make.export(make.Changed(model, make.ENDINGS["offset"]), tmp_path / "shifted.onnx")
    result = dx.check(make.pipeline(model), file, photos)
    assert result.verdict == "broken" and result.differences["other class"] == result.boxes
    assert result.map.mean < 0.1 and "The boxes of the copy" in result.run._repr_html_()
    result = dx.check(make.pipeline(model), file, photos, boxes="offset=-1")
    assert result and result.verdict == "same" and result.map.mean == pytest.approx(1)


def test_no_boxes_and_failures_are_no_pass(model, photos):
    def nothing(photos):
        return [{"boxes": np.zeros((0, 4)), "scores": [], "labels": []}]

    def picky(photos):
        assert photos.shape[1] != 180
        return make.pipeline(model)(photos)

    assert dx.check(nothing, nothing, photos).verdict == "unproven"
    assert dx.check(make.pipeline(model), nothing, photos).verdict == "broken"
    assert "fails" in dx.check(make.pipeline(model), picky, photos).cause


def test_a_torchvision_detector_against_its_export(photos, tmp_path):
    torch.manual_seed(0)
    backbone = torch.nn.Conv2d(3, 32, 16, 16)
    backbone.out_channels, detection = 32, torchvision.models.detection
    anchors = detection.anchor_utils.AnchorGenerator(((32,),), ((1.0,),))
    sizes = {"min_size": 64, "max_size": 128, "anchor_generator": anchors}
    source = detection.RetinaNet(backbone, 3, **sizes).eval().requires_grad_(False)
    for layer in source.head.classification_head.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    source.head.classification_head.cls_logits.bias.fill_(0.5)
    file = make.export(source, tmp_path / "retina.onnx", torch.rand(1, 3, 64, 96))
    result = dx.check(source, file, photos, max_seeds=4)
    assert result.verdict == "same" and result.boxes > 4


def test_a_transformers_detector_needs_no_flag(photos, tmp_path, cli):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    shape = {"num_hidden_layers": 1, "image_size": [64, 64], "num_detection_tokens": 5}
    config = transformers.YolosConfig(**sizes, **shape, num_labels=2, initializer_range=0.5)
    source = transformers.YolosForObjectDetection(config).eval()
    processor = transformers.YolosImageProcessor(size={"shortest_edge": 64, "longest_edge": 96})
    source.save_pretrained("tiny"), processor.save_pretrained("tiny")
    network = make.Changed(source, lambda outputs: (outputs.logits, outputs.pred_boxes))
    make.export(network, Path("tiny.onnx"), torch.rand(1, 3, 64, 64))
    result = cli("check", "hf:tiny", "tiny.onnx", "--seeds", photos, "--json")
    assert result.status == 0 and json.loads(result.out)["verdict"] == "same", result

    run = dx.explore(["hf:tiny"], photos, constraint="occlusion", max_seeds=4)
    pipeline = transformers.pipeline("object-detection", "tiny")
    for finding in run:
        theirs = sorted(x["score"] for x in pipeline(str(run.folder / finding.file), threshold=0.4))
        assert theirs == pytest.approx(sorted(finding.outputs[0]["scores"]), abs=1e-3)
    assert run.findings and dx.replay(run).ok


@pytest.mark.parametrize("constraint", ["lighting", "occlusion", "blackout", "camera"])
def test_findings_hold_in_the_owners_pipeline(model, photos, exported, constraint):
    options = {"preprocess": "unit", "boxes": "iou=0.5", "max_seeds": 3}
    run = dx.explore([exported], photos, constraint=constraint, **options)
    for finding in run:
        seed, found = (run.folder / file for file in (finding.seed_file, finding.file))
        assert np.array_equal(Image.open(seed), Image.open(photos / finding.seed))
        assert Image.open(found).size == Image.open(seed).size
        assert_listed(finding.outputs[0], make.pipeline(model), found)
        assert sum(finding.extra["differences"].values()) == finding.gap > 0
    assert run.findings and dx.replay(run).ok


def test_a_detector_that_follows_the_picture_gives_no_finding():
    def bright(photos):
        from scipy import ndimage

        places = ndimage.find_objects(ndimage.label(photos[0, ..., 0] > 128)[0])
        boxes = [[x.start, y.start, x.stop, y.stop] for y, x in places]
        return [{"boxes": boxes, "scores": [0.9] * len(boxes), "labels": [0] * len(boxes)}]

    seeds = [np.zeros((80, 120, 3), "uint8"), np.zeros((110, 70, 3), "uint8")]
    seeds[0][30:44, 84:98], seeds[1][30:44, 4:18] = 255, 255
    moves = dx.Camera(only=["shift", "rotation", "scale"])
    assert dx.explore([bright], seeds, output="detection", constraint=moves).all_clear


def test_annotations_say_under_what_the_new_one_is_worse(model, tmp_path):
    photos = make.write_photographs(tmp_path / "more", 24, seed=1)
    old, new = make.pipeline(model), blind_in_the_dark(make.pipeline(model))
    conditions = dx.Camera(only=["exposure", "shift"])
    run = dx.explore([old, new], photos, labels=photos.with_suffix(".json"), constraint=conditions)
    assert [test.condition for test in run.robustness.regressions] == ["exposure (darker)"]
    assert "is worse" in run.answer.title and run.robustness.untouched[0] > 0.9
    assert {finding.outcome for finding in run} >= {"regression"}
    for finding in run:
        assert_listed(finding.outputs[1], new, run.folder / finding.file)
    assert dx.replay(run, [old, new]).ok and "red" in run.domain["class_names"]


def test_a_turned_or_damaged_file_changes_nothing(model, photos):
    shutil.copytree(photos, "odd")
    (exif := Image.Exif())[274] = 6
    Image.open("odd/000.png").rotate(90, expand=True).save("odd/000.png", exif=exif)
    Path("odd/bad.jpg").write_text("no picture")
    detect, labels = make.pipeline(model), photos.with_suffix(".json")
    clean, odd = (dx.check(detect, detect, seeds, labels=labels) for seeds in (photos, "odd"))
    assert (clean.boxes, clean.accuracy) == (odd.boxes, odd.accuracy)
    assert "1 unreadable seed" in str(odd)


def test_what_is_open_is_asked_for(model, photos, exported, cli):
    run = ("run", exported, "--seeds", photos, "--output", "detection")
    assert_refused(cli(*run), "yolo.onnx", "--preprocess")
    assert_refused(cli(*run, "--boxes", "xyzw"), "xyzw", "letterbox")
    run += ("--preprocess", "unit")
    assert_refused(cli(*run, "--boxes", "ssd"), "layout ssd")
    assert_refused(cli(*run, "--labels", "folders"), "COCO")
    Path("bad.json").write_text('{"images": []}')
    assert_refused(cli(*run, "--labels", "bad.json"), "bad.json", "annotations")
    assert_refused(cli(*run, "--method", "deepxplore"), "camera", "--method guided")
    make.export(make.Changed(model, make.ENDINGS["objectness"]), Path("v5.onnx"))
    assert_refused(cli("run", "v5.onnx", *run[2:]), "--boxes yolo-objectness")
    repair = ("repair", exported, exported, *run[2:], "--to", "new.onnx")
    assert_refused(cli(*repair), "detector")
