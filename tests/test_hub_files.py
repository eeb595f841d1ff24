"""Image files against the publishers' own preprocessing, and files in the model hub's cache."""

import os
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
import timm
import transformers as hf
from PIL import Image
from skimage import data

import deepxplore as dx
from deepxplore.readers.files import list_files
from deepxplore.readers.images import ImageFiles
from deepxplore.resolve.images import resolve_images
from deepxplore.resolve.reading import Reading
from helpers import shipped

pytestmark = pytest.mark.slow

EDGE, SQUARE = {"shortest_edge": 32}, {"height": 32, "width": 32}
PHOTOS = [data.chelsea()[:147, :203], data.chelsea()[90:260, 100:211], data.chelsea()[:23, :30]]


def save_vit(processor, folder="model"):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
    config = hf.ViTConfig(**sizes, intermediate_size=8, image_size=32)
    hf.ViTForImageClassification(config).save_pretrained(folder)
    processor.save_pretrained(folder)


def read_photos(source):
    """Each file with its seed, and the model."""
    (folder := Path("photos")).mkdir()
    for number, photo in enumerate(PHOTOS):
        Image.fromarray(photo).save(folder / f"{number}.png")
    model = dx.load_model(source)
    seeds, _ = resolve_images(
        ImageFiles(folder, list_files(folder)), [model.loaded], Reading(), None
    )
    return model, np.array([seeds.read(at) for at in range(len(PHOTOS))], np.float32)


def assert_publishers_pixels(source, transform, levels):
    model, seeds = read_photos(source)
    model.scores(seeds)
    steps, inputs = model.loaded.preprocessing, model.inspection.arrange(seeds)
    level = 1 / (255 * min(steps.deviation))
    for photo, seed, got in zip(PHOTOS, seeds, inputs, strict=True):
        np.testing.assert_array_equal(got, transform(Image.fromarray(seed.astype(np.uint8))))
        np.testing.assert_allclose(got, transform(Image.fromarray(photo)), atol=levels * level)
    # The gradient goes through these steps, so they must come to the same.
    resize = steps.resizing(seeds.shape[1:])
    ours = resize(seeds, eight_bit=False) if resize else seeds
    ours = (ours[..., :: -1 if steps.bgr else 1] / 255 - steps.mean) / steps.deviation
    np.testing.assert_allclose(np.moveaxis(ours, -1, 1), inputs, atol=1e-4)


@pytest.mark.parametrize("size", [(32, 32), (32, 48), (48, 32)])
@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_timms_crops(mode, size):
    module = timm.create_model("test_resnet", num_classes=3)
    module.pretrained_cfg.update(input_size=(3, *size), crop_pct=0.86, crop_mode=mode)
    timm.models.save_for_hf(module, "model", safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    assert_publishers_pixels("timm:model", transform, levels=0)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Levit", {"size": EDGE, "crop_size": SQUARE}),
        ("PoolFormer", {"size": EDGE, "crop_size": SQUARE}),
        ("PoolFormer", {"size": SQUARE, "crop_size": SQUARE}),
        ("MobileViT", {"size": {"shortest_edge": 37}, "crop_size": SQUARE}),
        ("ConvNext", {"size": EDGE}),
        ("CLIP", {"size": EDGE, "crop_size": SQUARE}),
        ("DeiT", {"size": {"height": 37, "width": 37}, "crop_size": SQUARE}),
        ("EfficientNet", {"size": SQUARE, "rescale_offset": True}),
    ],
)
def test_transformers_processors(name, settings):
    save_vit(processor := getattr(hf, f"{name}ImageProcessor")(**settings))

    def transform(image):
        return processor(image, return_tensors="pt")["pixel_values"][0]

    # Their resizing is torchvision's, which rounds otherwise than Pillow.
    assert_publishers_pixels("hf:model", transform, levels=2.1)


def test_a_processor_that_pads_by_the_images_shape_is_refused():
    save_vit(hf.MobileViTImageProcessor(size={"shortest_edge": 26}, crop_size=SQUARE))
    with pytest.raises(dx.InputError, match="--input-size"):
        read_photos("hf:model")


def test_all_files_come_from_one_commit(monkeypatch):
    save_vit(hf.ViTImageProcessor(size=SQUARE), commit := "a" * 40)
    asked = []

    def download(repository, revision, **options):
        asked.append(revision)
        return commit

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    dx.load_model("hf:someone/model@branch")
    assert asked[0] == "branch" and set(asked[1:]) == {commit}


@pytest.mark.parametrize("store", ["hub/models--a--b/blobs", "hub/blobs/00", "elsewhere"])
def test_onnx_weights_behind_the_caches_links(store):
    weights = np.random.default_rng(0).random((4, 3), np.float32)
    graph = "m (float[n, 4] x) => (float[n, 3] y) { y = MatMul(x, w) }"
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}')
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(proto, "m.onnx", save_as_external_data=True, size_threshold=0, location="m.data")
    snapshot, blobs = Path("hub/models--a--b/snapshots/abc/onnx"), Path("hub/models--a--b/blobs")
    for folder in (snapshot, blobs, Path(store)):
        folder.mkdir(parents=True, exist_ok=True)
    for name, blob in (("m.onnx", blobs / "1"), ("m.data", Path(store, "2"))):
        (snapshot / name).symlink_to(os.path.relpath(Path(name).rename(blob), snapshot))
    if store == "elsewhere":
        with pytest.raises(dx.InputError, match="outside its folder"):
            dx.load_model(snapshot / "m.onnx")
        return
    model, rows = dx.load_model(snapshot / "m.onnx", output="regression"), np.eye(4, dtype="f")
    again = dx.load_model(model.loaded.path, output="regression")
    for same in (model, again, pickle.loads(shipped(model, rows))("cpu")):
        np.testing.assert_allclose(same.scores(rows), weights)
    np.testing.assert_allclose(model.inspection.open().run(rows)["y"], weights)
    assert model.name == "m.onnx"
