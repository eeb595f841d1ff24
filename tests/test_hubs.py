"""timm:NAME and hf:NAME, against timm's and Transformers' own preprocessing and models."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from PIL import Image
from skimage import data

import deepxplore as dx
from deepxplore.models.loading import names_code
from helpers import shipped

pytestmark = pytest.mark.slow

RESNET, VIT = "resnet18.a1_in1k", "google/vit-base-patch16-224"
PHOTO = data.chelsea()[40:240:4, 90:370:4].astype(np.float32)[None]
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}


def native_timm(name):
    module = timm.create_model(name, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    return lambda image: module(transform(image.convert("RGB"))[None])[0].detach().numpy()


def native_transformers(name, loader=hf.AutoModelForImageClassification, field="logits"):
    module, processor = loader.from_pretrained(name), hf.AutoImageProcessor.from_pretrained(name)
    return lambda image: (
        module(**processor(image.convert("RGB"), return_tensors="pt"))[field][0].detach().numpy()
    )


def image(pixels):
    return Image.fromarray(pixels[0].astype(np.uint8).squeeze())


def save_vit(folder, kind=hf.ViTForImageClassification, processor=None, **settings):
    torch.manual_seed(0)
    config = hf.ViTConfig(**TINY, intermediate_size=8, image_size=32, **settings)
    kind(config).save_pretrained(folder)
    (processor or hf.ViTImageProcessor(size={"height": 32, "width": 32})).save_pretrained(folder)
    return Path(folder)


def save_timm(folder, **data_config):
    torch.manual_seed(0)
    module = timm.create_model("test_vit", num_classes=3, img_size=32)
    module.pretrained_cfg.update(input_size=(3, 32, 32), crop_pct=0.8, **data_config)
    timm.models.save_for_hf(
        module,
        folder,
        model_config={"label_names": ["a", "b", "c"]},
        model_args={"img_size": 32},
        safe_serialization=True,
    )


def test_findings_hold_in_the_publishers_own_code(cli):
    Path("photos").mkdir()
    Image.fromarray(data.chelsea()[:200, 150:350]).save("photos/photo.png")
    limits = ["--constraint", "linf", "--epsilon", 8, "--no-shrink"]
    done = cli("run", f"timm:{RESNET}", f"hf:{VIT}", "--seeds", "photos/", *limits)
    assert done.status == 0, done.err
    run = dx.Run(next(Path().rglob("run.json")).parent)
    assert run.counts["found"] == 1 and cli("replay", run.folder).status == 0
    judges = native_timm(RESNET), native_transformers(VIT)
    for finding in run:
        found, seed = (Image.open(run.folder / file) for file in (finding.file, finding.seed_file))
        assert len({judge(found).argmax() for judge in judges}) == 2
        assert len({judge(seed).argmax() for judge in judges}) == 1
    assert (
        "Egyptian cat" in json.loads((run.folder / "domain.json").read_text())["class_names"][285]
    )


PROCESSORS = {
    "stretched": lambda: None,
    "share": lambda: hf.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.8),
    # This leaves a margin of 19 pixels, where ways to round differ.
    "cropped": lambda: hf.BitImageProcessor(size={"shortest_edge": 37}, crop_size=32),
}


@pytest.mark.parametrize("way", [*PROCESSORS, "center", "squash", "grey"])
def test_scores_and_gradient_go_through_the_real_preprocessing(way):
    if way in PROCESSORS:
        save_vit("model", processor=PROCESSORS[way]())
        model, judge = dx.load_model("hf:model"), native_transformers("model")
    else:
        save_timm("model", crop_mode=way.replace("grey", "center"))
        model, judge = dx.load_model("timm:model"), native_timm("local-dir:model")
        assert model.class_names == ["a", "b", "c"]
    pixels = np.clip(PHOTO[..., :1] if way == "grey" else PHOTO, 30, 225)
    np.testing.assert_allclose(model.scores(pixels)[0], judge(image(pixels)), atol=1e-5)

    def gradient(inputs):
        return model.gradients.of(
            inputs, dx.Objective(np.eye(model.width)[[0] * len(inputs)])
        ).gradient

    # Steps along the signs change from pixel to pixel, so a crop that is one off would show.
    step = 4 * np.sign(gradient(pixels))
    rise = judge(image(pixels + step))[0] - judge(image(pixels - step))[0]
    # The model bends over a step that is large enough to outweigh Pillow's rounding.
    slopes = gradient(np.concatenate([pixels + step * at / 4 for at in (-3, -1, 1, 3)]))
    assert rise / 2 == pytest.approx((slopes.mean(axis=0) * step).sum(), rel=0.03)


def test_kinds_of_output_and_class_names():
    save_vit("tags", id2label={0: "sky", 1: "sea"}, problem_type="multi_label_classification")
    tags = dx.load_model("tags")
    assert (tags.spec.output, tags.class_names, tags.name) == ("multilabel", ["sky", "sea"], "tags")
    expected = native_transformers("tags")(image(PHOTO))
    np.testing.assert_allclose(tags.scores(PHOTO)[0], expected, atol=1e-5)

    plain = dx.load_model(save_vit("plain", hf.ViTModel))
    assert (plain.spec.output, plain.class_names) == ("embedding", ())
    expected = native_transformers("plain", hf.AutoModel, "pooler_output")(image(PHOTO))
    np.testing.assert_allclose(plain.scores(PHOTO)[0], expected, atol=1e-5)
    assert plain.neurons.layers()


@pytest.mark.parametrize("save", [save_vit, save_timm])
def test_a_worker_needs_neither_the_folder_nor_the_flag(save):
    save("model")
    model = dx.load_model("hf:model")
    assert model.loaded.path == f"hf:{Path('model').resolve()}"
    expected, recipe = model.scores(PHOTO), shipped(model, PHOTO)
    shutil.rmtree("model")
    rebuilt = pickle.loads(recipe)("cpu")
    np.testing.assert_array_equal(rebuilt.scores(PHOTO), expected)
    assert rebuilt.fingerprint() == model.fingerprint()


def test_names_are_not_taken_for_code():
    assert not names_code("timm:resnet18") and not names_code("hf:gpt2")
    assert names_code("timmy:resnet18")


def test_pickled_weights_need_the_flag():
    folder = save_vit("model")
    expected = dx.load_model(folder).scores(PHOTO)
    state = hf.ViTForImageClassification.from_pretrained(folder).state_dict()
    torch.save(state, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(dx.InputError, match=r"no model\.safetensors.*--allow-code"):
        dx.load_model(folder)
    np.testing.assert_array_equal(dx.load_model(folder, allow_code=True).scores(PHOTO), expected)
    index = {"weight_map": dict.fromkeys(state, "pytorch_model.bin")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(dx.InputError, match=r"not safetensors.*--allow-code"):
        dx.load_model(folder)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architectures": ["BertForMaskedLM"]}, "is a BertForMaskedLM.*not supported"),
        ({"architectures": ["BertModel"]}, "is a BertModel.*not supported"),
        ({"architectures": ["DetrForSegmentation"]}, "Others are not supported"),
        ({"architectures": ["OwnModel"], "auto_map": {"AutoModel": "own.Own"}}, "--allow-code"),
        ({"attn_implementation": "./kernel"}, "attn_implementation.*--allow-code"),
        ({"num_hidden_layers": 2}, "lacks weights"),
    ],
)
def test_unfit_models_get_one_message(settings, message):
    config = save_vit("model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    with pytest.raises(dx.InputError, match=message):
        dx.load_model("hf:model")


def test_wrong_names_and_offline(monkeypatch):
    dx.load_model("timm:resnet18")
    for name, message in (
        ("timm:resnet18.a1_in1", f"Did you mean {RESNET}"),
        ("hf:./missing", "missing is not a folder"),
        ("hf:not a name", "model hub does not give it"),
    ):
        with pytest.raises(dx.InputError, match=message):
            dx.load_model(name)
    monkeypatch.setenv("DEEPXPLORE_OFFLINE", "1")
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it went online"))
    assert dx.load_model("timm:resnet18").loaded.preprocessing.resize == 235
    with pytest.raises(dx.InputError, match="DEEPXPLORE_OFFLINE"):
        dx.load_model("hf:google/never-fetched")


def test_loading_is_silent_and_names_a_missing_extra():
    save_vit("model")
    program = f"""
import sys, deepxplore as dx
sys.modules["timm"] = None
try:
    dx.load_model("timm:resnet18")
except dx.InputError as error:
    print(error)
del sys.modules["timm"]
for name in ("timm:{RESNET}", "hf:model"):
    assert dx.load_model(name).neurons.layers()
assert "tensorflow" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Install the 'hub' extra" in done.stdout and done.stdout.count("\n") == 1
