"""Image files and class folders are read as tifffile, Keras and torchvision read them."""

import gzip
import itertools
import shutil
import sys
import tracemalloc
import zipfile
from pathlib import Path

import keras
import numpy as np
import pillow_heif
import pytest
import tifffile
import torch
from PIL import Image
from skimage.color import rgb2lab
from torchvision import datasets, transforms

import deepxplore as dx
from deepxplore import toolkit
from deepxplore.api.retraining import training_set
from deepxplore.models.preprocessing import Preprocessing
from helpers import assert_refused, brightness_judge, ramps

NOISE = np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8)
GREY = NOISE[..., 0]


def read(source, **options):
    return dx.load_seeds(source, **options).read(0).astype(int)


def save(*names, pixels=NOISE):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name)


@pytest.mark.parametrize("form", ["folder", "zip", "wrapped folder", "wrapped zip"])
@pytest.mark.parametrize(
    "folders",
    [
        [str(number) for number in range(12)],
        ["3", "7"],
        ["cat/day", "cat/night", "dog/night", "dog"],
        ["ant", "Zebra", "ant-2", "ant 1", "émeu"],
    ],
)
def test_classes_are_numbered_as_keras_and_torchvision_do(folders, form):
    save(*(f"outer/set/{folder}/a.png" for folder in folders))
    Path("outer/set/1 empty").mkdir()
    theirs = datasets.ImageFolder("outer/set", allow_empty=True)
    names = keras.utils.image_dataset_from_directory("outer/set", verbose=False).class_names
    Path("outer/set/.ipynb_checkpoints").mkdir()
    Path("outer/README.txt").write_text("A set")
    source = "outer" if "wrapped" in form else "outer/set"
    seeds = dx.load_seeds(shutil.make_archive("set", "zip", source) if "zip" in form else source)
    assert seeds.class_names == names == theirs.classes
    paths = [f"outer/set/{name.removeprefix('set/')}" for name in seeds.names]
    assert dict(zip(paths, seeds.labels, strict=True)) == dict(theirs.samples)
    assert f"alphabetically, as in Keras and torchvision: 0 is {names[0]!r}" in seeds.notes[1]


def test_an_image_outside_the_class_folders_is_named():
    save("set/cat/a.png", "set/dog/a.png", "set/cover.png")
    seeds = dx.load_seeds("set")
    assert len(seeds) == 3 and seeds.labels is None and "cover.png" in seeds.notes[1]


WHITES = [("u1", 255), ("u2", 65535), ("u2", 255), ("i2", 255), ("u4", 255), ("i4", 255)]
WHITES += [("i4", 65535), ("f4", 1), ("f4", 255), ("f8", 1)]
COLOURS = {"minisblack": GREY, "miniswhite": GREY, "rgb": NOISE}


@pytest.mark.parametrize("form", [*COLOURS, "planar"])
@pytest.mark.parametrize(("dtype", "white"), WHITES)
def test_a_tiff_is_read_right_or_refused_by_name(dtype, white, form):
    values = (COLOURS.get(form, NOISE) * (white / 255)).astype(dtype)
    options = {"photometric": form}
    if form == "planar":
        values, options = values.transpose(2, 0, 1), {"photometric": 2, "planarconfig": 2}
    full = (dtype, white) in WHITES[:2]
    must_read = full or (form == "minisblack" and dtype != "f8")
    for order, compression, tile in itertools.product("<>", (None, "zlib"), (None, (16, 16))):
        tifffile.imwrite(
            "a.tif", values, byteorder=order, compression=compression, tile=tile, **options
        )
        theirs = np.atleast_3d(tifffile.imread("a.tif") * (255 / white))
        theirs = theirs.transpose(1, 2, 0) if form == "planar" else theirs
        theirs = 255 - theirs if form == "miniswhite" else theirs
        try:
            ours = read("a.tif", input_size=GREY.shape)
        except dx.InputError as error:
            assert not (must_read and order == "<"), error
            assert "a.tif" in str(error) and ("TIFF" in str(error) or "bits" in str(error))
        else:
            assert np.abs(ours - theirs).max() < 0.01, (order, compression, tile)


def test_twelve_bits_in_sixteen_are_read_only_if_the_file_says_so():
    values = np.rint(NOISE * (4095 / 255)).astype("u2")
    tifffile.imwrite("told.tif", values[..., 0], extratags=[(281, "H", 1, 4095)])
    assert (read("told.tif")[..., 0] == GREY).all()
    tifffile.imwrite("grey.tif", values[..., 0])
    tifffile.imwrite("colour.tif", values)
    save("grey.png", pixels=values[..., 0])
    for name in ("grey.tif", "colour.tif", "grey.png"):
        with pytest.raises(dx.InputError, match=f"{name}.*12 of its bits"):
            read(name)


def test_planar_tiffs_with_alpha_and_signed_bytes():
    planes = np.stack([*NOISE.transpose(2, 0, 1), np.full_like(GREY, 255)])
    options = {"planarconfig": 2, "extrasamples": [2]}
    tifffile.imwrite("rgba.tif", planes, photometric="rgb", **options)
    assert (read("rgba.tif") == NOISE).all()
    tifffile.imwrite("la.tif", planes[2:], photometric="minisblack", **options)
    tifffile.imwrite("signed.tif", GREY.view("i1"))
    for name, cause in (("la.tif", "planar"), ("signed.tif", "signed")):
        with pytest.raises(dx.InputError, match=f"{name}.*{cause}"):
            read(name)


@pytest.mark.parametrize("channels", [1, 3])
def test_lab(channels):
    colours = np.uint8([[[200, 90, 70], [80, 160, 90], [128, 128, 128]]])
    lab = np.rint(rgb2lab(colours) * [2.55, 1, 1]).astype(int).astype("u1")
    tifffile.imwrite("a.tif", lab, photometric="cielab")
    ours = toolkit.image_seeds(toolkit.list_files(Path("a.tif")), "a", (1, 3, channels)).read(0)
    right = np.atleast_3d(Image.fromarray(colours).convert("L" if channels == 1 else "RGB"))
    # The two libraries adapt the white point differently.
    assert np.abs(ours.astype(int) - right).max() <= 10


def test_heic_is_read_upright_or_names_its_extra(monkeypatch):
    exif = Image.Exif()
    exif[274] = 6  # To be turned a quarter clockwise.
    photo = pillow_heif.from_bytes("RGB", GREY.shape[::-1], NOISE.tobytes())
    photo.save("IMG_1.HEIC", quality=-1, chroma=444, exif=exif.tobytes())
    assert np.abs(read("IMG_1.HEIC") - np.rot90(NOISE, -1)).max() <= 2
    monkeypatch.delitem(Image.OPEN, "HEIF")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(dx.InputError, match=r"IMG_1\.HEIC.*'heic' extra"):
        read("IMG_1.HEIC")


@pytest.mark.parametrize("size", [(32, 32), (7, 100), (45, 70), (2, 2)])
def test_resize_methods_equal_the_loaders_of_keras_and_torchvision(size):
    save("set/a/a.png")
    nearest = keras.utils.load_img("set/a/a.png", target_size=size)
    assert (read("set", input_size=size, resize="nearest") == np.asarray(nearest)).all()
    [(batch, _)] = keras.utils.image_dataset_from_directory("set", image_size=size, verbose=False)
    assert np.abs(read("set", input_size=size, resize="tensorflow") - batch[0].numpy()).max() < 0.51
    bilinear = datasets.ImageFolder("set", transforms.Resize(size))[0][0]
    assert (read("set", input_size=size) == np.asarray(bilinear)).all()


@pytest.mark.parametrize("resize", [19, 20, (19, 24)])
def test_a_model_gets_what_its_own_transform_makes_of_the_photograph(resize):
    steps = Preprocessing(
        size=(16, 16), resize=resize, interpolation="bicubic", channels_first=True
    )
    model = dx.load_model(torch.nn.Flatten().eval(), preprocess=steps)
    theirs = transforms.Compose(
        [transforms.Resize(resize, Image.BICUBIC), transforms.CenterCrop(16)]
    )
    for pixels in (cut for w in range(45, 56) for cut in (NOISE[:, :w], NOISE[: w - 12, :45])):
        save("a.png", pixels=pixels)
        seeds = dx.load_seeds("a.png", models=[model])
        ours = transforms.CenterCrop(16)(Image.fromarray(seeds.read(0)))
        assert (np.asarray(ours) == np.asarray(theirs(Image.fromarray(pixels)))).all()
    assert "bicubic" in seeds.notes[0]
    assert "nearest" in dx.load_seeds("a.png", models=[model], resize="nearest").notes[0]


def test_the_method_is_recorded_and_binds_resume_and_retrain(cli):
    large = np.kron(ramps(1)[0, ..., 0], np.uint8([[1, 1], [1, 1]])) + GREY[:16, :16] // 32
    save("set/10/a.png", "set/9/a.png", pixels=large)
    models = [brightness_judge(125), brightness_judge(175)]
    for number, model in enumerate(models):
        model.save(f"{number}.keras")
    words = ("run", "0.keras", "1.keras", "--preprocess", "none", "--resize", "nearest", "--seeds")
    shown = " ".join(cli(*words, "set", "--out", "run").out.split())
    assert "8x8 pixels with the nearest method" in shown and "0 is '10'" not in shown
    run = dx.Run("run")
    assert run.info["settings"]["resize"] == "nearest"

    loaded = [dx.load_model(model) for model in models]
    with pytest.raises(dx.InputError, match="--class-names"):
        training_set(run, loaded, "set", None)
    (inputs, labels), _ = training_set(run, loaded, "set", None, ["10", "9"])
    theirs = keras.utils.load_img("set/9/a.png", "grayscale", (8, 8))
    assert (inputs[1, ..., 0] == np.asarray(theirs)).all() and labels[:2].tolist() == [0, 1]

    options = {"preprocess": "none", "out": "part", "report": False}
    assert not dx.explore(models, "set", resize="nearest", time_limit=1e-9, **options).complete
    with pytest.raises(dx.InputError, match="resize changed"):
        dx.explore(models, "set", resume=True, **options)

    Path("set/8").mkdir()
    with pytest.raises(dx.InputError, match="fit none of the 2 classes"):
        training_set(run, loaded, "set", None)
    np.save("x.npy", ramps())
    assert_refused(cli(*words, "x.npy"), "--resize", "x.npy")
    with pytest.raises(dx.InputError, match="Choose from nearest"):
        dx.explore(models, "set", resize="cubic")


def test_a_gzip_of_several_members_is_read_whole():
    content = b"".join(map(gzip.compress, (b"a,b\n1,2\n", b"", b"3,4\n")))
    Path("rows.csv.gz").write_bytes(content)
    file = toolkit.Entry(Path("rows.csv.gz"), "rows.csv.gz")
    assert file.read(12 + len(content)) == gzip.decompress(content)
    assert dx.load_seeds("rows.csv.gz").load([0, 1]).tolist() == [[1, 2], [3, 4]]


def test_members_beyond_the_limit_are_refused_without_expanding_them(cli, monkeypatch):
    Path("rows.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**18) * 1025)
    monkeypatch.delattr(gzip, "GzipFile")
    monkeypatch.delattr("deepxplore.readers.files._OwningGzipFile")
    Path("empty.keras").touch()
    result = cli("run", "empty.keras", "empty.keras", "--seeds", "rows.csv.gz")
    assert_refused(result, "rows.csv.gz", "limit of 1,024 MiB")


def test_a_gzip_that_announces_nothing_is_measured_in_little_memory():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("rows.csv.gz", gzip.compress(b"1,2\n" * 2**18) * 33)
    [file] = toolkit.list_files(Path("a.zip"))
    tracemalloc.start()
    try:
        with pytest.raises(dx.InputError, match="limit of 32 MiB"):
            file.read(2**25)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
