"""Every form of seeds is read as the values that were saved."""

import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import deepxplore as dx
from deepxplore import toolkit
from deepxplore.models.adapters.engines.tensorflow import tf
from helpers import brightness_judge, idx_bytes, linear, ramps


def everything(source, shape=None, **options):
    models = (
        [dx.load_model(linear(np.ones((int(np.prod(shape)), 1)), [0], shape=shape))]
        if shape
        else []
    )
    seeds = dx.load_seeds(source, models=models, **options)
    return seeds, seeds.load(range(len(seeds)))


def palette(path):
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    image.save(path)


@pytest.mark.parametrize(
    ("name", "save", "colour"),
    [
        ("a.PNG", Image.new("RGB", (9, 5), (10, 20, 30)).save, (10, 20, 30)),
        ("grey.JpEg", Image.new("L", (4, 4), 77).save, (77, 77, 77)),
        ("palette.gif", palette, (10, 20, 30)),
        ("opaque.png", Image.new("RGBA", (4, 4), (10, 20, 30, 255)).save, (10, 20, 30)),
        ("clear.png", Image.new("RGBA", (4, 4), (10, 20, 30, 0)).save, (255, 255, 255)),
        ("cmyk.tif", Image.new("CMYK", (4, 4), (255, 0, 255, 0)).save, (0, 255, 0)),
        ("deep.png", Image.fromarray(np.full((4, 4), 257 * 99, "uint16")).save, (99, 99, 99)),
    ],
)
def test_image_modes(name, save, colour):
    Path("photos").mkdir()
    save(f"photos/{name}")
    assert (everything("photos", (4, 4, 3))[1] == colour).all()


def test_exif_rotation():
    exif = Image.Exif()
    exif[274] = 6  # To be turned a quarter clockwise.
    Image.fromarray(np.uint8([[1, 2, 3], [4, 5, 6]])).save("turned.png", exif=exif)
    assert everything("turned.png", (3, 2, 1))[1][0, ..., 0].tolist() == [[4, 1], [5, 2], [6, 3]]


@pytest.mark.parametrize("zipped", [False, True])
def test_class_folders_with_strays_and_a_broken_image(zipped):
    for name, image in zip(("dark/a.png", "dark/b.png", "light/c.png"), ramps(3), strict=True):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(f"photos/{name}")
    for stray in ("notes.txt", "dark/._a.png", "Thumbs.db", "light/broken.jpg"):
        Path("photos", stray).write_text("not an image")
    source = shutil.make_archive("photos", "zip", "photos") if zipped else "photos"
    run = dx.explore([brightness_judge(125), brightness_judge(175)], source, preprocess="none")
    assert (run.counts["seeds"], run.counts["unreadable"]) == (3, 1)
    assert run.domain["class_names"] == ["dark", "light"]
    assert "light/broken.jpg" in (run.folder / "report.html").read_text()
    assert {finding.seed for finding in run} <= {"dark/a.png", "dark/b.png", "light/c.png"}


@pytest.mark.parametrize(
    "source", ["x.npy", "x.npz", "two.npz:b", "x.h5", "x.h5:set/images", "x-idx3.gz", "f.npy"]
)
def test_array_files(source):
    images = ramps()[..., 0]
    np.save("x.npy", images)
    np.save("f.npy", np.asfortranarray(images, "float64"))
    np.savez_compressed("x.npz", images=images, labels=np.arange(4))
    np.savez("two.npz", a=0 * images, b=images)
    with h5py.File("x.h5", "w") as file:
        file["set/images"], file["set/labels"] = images, np.arange(4)
    Path("x-idx3.gz").write_bytes(gzip.compress(idx_bytes(images)))
    seeds, values = everything(source)
    assert seeds.space.kind == "image" and (values == ramps()).all()


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.array([[{}]]), "cannot be read"),
        (np.array([[1, 2], [np.nan, 3]]), "input 1 holds NaN"),
        (np.ones(3), "first axis"),
    ],
)
def test_arrays_that_are_refused(array, words):
    np.save("x.npy", array)
    with pytest.raises(dx.InputError, match=words):
        everything("x.npy", (2,))


def test_two_possible_arrays_are_not_guessed():
    np.savez("two.npz", a=ramps(), b=ramps())
    with pytest.raises(dx.InputError, match=r"two\.npz:NAME"):
        dx.load_seeds("two.npz")


@pytest.mark.parametrize(
    "batch", [lambda d: d, lambda d: d.batch(3), lambda d: d.batch(2, drop_remainder=True)]
)
@pytest.mark.parametrize("labelled", [False, True])
def test_tf_data(batch, labelled):
    dataset = tf.data.Dataset.from_tensor_slices((ramps(), np.arange(4)) if labelled else ramps())
    assert (everything(batch(dataset), (8, 8, 1))[1] == ramps()).all()


def test_images_scaled_to_one_stay_on_the_8_bit_grid():
    models = [brightness_judge(level / 255) for level in (125, 175)]
    for model in models:
        model.set_weights([255 * weight for weight in model.get_weights()])
    run = dx.explore(models, ramps() / 255)
    assert run.findings and run.findings[0].file.endswith(".npy") and dx.replay(run, models).ok
    np.testing.assert_allclose(255 * run.inputs(), np.rint(255 * run.inputs()), atol=1e-3)


TABLES = {
    "plain": b"age,rate\n30,1.5\n1200,-0.25\n",
    "semicolons": b"age;rate\n30;1,5\n1200;-0,25\n",
    "quoted decimal commas": b'age,rate\n30,"1,5"\n1200,"-0,25"\n',
    "thousands": b'age,rate\n30,1.5\n"1,200",-0.25\n',
    "tabs in UTF-16": "age\trate\r\n30\t1.5\r\n1200\t\u22120.25\r\n".encode("utf-16"),
    "mark and CRLF": b"\xef\xbb\xbfage,rate\r\n30,1.5\r\n1200,-0.25\r\n",
    "title": b"Export of March,\n\nage,rate\n30,1.5\n1200,-0.25\n",
    "empty rows and cells": b"age,rate,\n\n30, 1.5,\n,,\n1200,-0.25,\n\n",
    "label and id": b"ID,AGE,Rate,Label\n7,30,1.5,yes\n8,1200,-0.25,no\n",
    "pandas index": b",age,rate,species\n0,30,1.5,cat\n1,1200,-0.25,dog\n",
    "total": b"id,age,rate\n7,30,1.5\n8,1200,-0.25\nTotal,1230,1.25\n",
    "no header": b"30,1.5\n1200,-0.25",
    "gzipped": gzip.compress(b"age,rate\n30,1.5\n1200,-0.25\n"),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables_as_people_save_them(form):
    Path("rows.csv").write_bytes(TABLES[form])
    assert everything("rows.csv", (2,))[1].tolist() == [[30, 1.5], [1200, -0.25]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b\n1,2\n\n3,\n", "row 4, column 'b' is empty"),
        ("a,b\n1,2\nn/a,4\n", "row 3, column 'a' holds 'n/a'"),
        ("a,b\n1,2\nnan,4\n", "row 3, column 'a' holds 'nan'"),
        ("a\tb\n1,234\t2\n", "decimal mark is unclear"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "row 4 has 3 cells"),
        ('a,b,note\n1,2,"two\nlines"\n3,?,x\n', "row 4, column 'b' holds '\\?'"),
        ("a,b\n", "a header but no rows"),
        ("a,A\n1,2\n", "two columns"),
        ("a,b,c\n1,2,3\n", r"shape \(2,\).*shape \(3,\)"),
        ("", "is empty"),
    ],
)
def test_table_errors_name_their_place(text, words):
    Path("rows.csv").write_text(text)
    with pytest.raises(dx.InputError, match=f"rows.csv.*{words}|{words}"):
        everything("rows.csv", (2,))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_texts_in_each_encoding(encoding):
    for letter in bytes(range(128, 256)).decode("cp1252", "ignore"):
        for text in (letter, f"{letter}5", f"caf{letter},b\n1,2\n", f"# coding: cp1252\n{letter}"):
            assert toolkit.decode_text(text.encode(encoding), "a.csv") == text


def test_a_stray_byte_is_no_obstacle_but_a_binary_file_is():
    assert toolkit.decode_text(b"url::a\x81\nurl::b", "app").endswith("\nurl::b")
    with pytest.raises(dx.InputError, match="app is not a text file"):
        toolkit.decode_text(b"\x89PNG\0\0", "app")


def test_a_tables_rows_keep_their_lines_and_every_digit():
    values = np.random.default_rng(0).normal(size=2).tolist()
    text = f"Title\n\nx,note\n{values[0]},NA ,,,\n\n{values[1]}\nTotal,1,2\n"
    Path("rows.csv").write_text(text)
    table = toolkit.Table(toolkit.Entry(Path("rows.csv"), "rows.csv"), ["x"])
    assert list(table.rows()) == [(4, [str(values[0]), "NA "]), (6, [str(values[1]), ""])]
    assert table.texts("Note") == ["NA", ""] and table.numbers(["x"])[:, 0].tolist() == values


def test_help_does_not_wait_for_pandas():
    command = [sys.executable, "-X", "importtime", "-m", "deepxplore", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "deepxplore.cli" in imports and "pandas" not in imports


def test_a_coordinate_named_y_is_kept_when_the_models_need_it():
    frame = pd.DataFrame({"id": [7, 8], "x": [1.0, 2], "y": [3, 4], "note": ["a", "b"]})
    assert everything(frame, (2,))[1].tolist() == [[1, 3], [2, 4]]
    assert everything(frame, (1,), ignore_columns=["X", "id"])[1].tolist() == [[3], [4]]
    frame.loc[1, "x"] = None
    with pytest.raises(dx.InputError, match="row 1, column 'x'"):
        everything(frame, (2,))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "f.csv",
            "Name;Frozen;Min;Max;Integer;Direction;Group\nage;;0,5;90;yes;Increase;\nid;TRUE;;;;;\n",
        ),
        (
            "f.json",
            '{"age": {"range": [0.5, 90], "integer": true, "direction": "increase"},'
            ' "id": {"frozen": true}}',
        ),
        (
            "f.toml",
            'age = {min = 0.5, max = 90, integer = true, direction = "increase"}\nid.frozen = true',
        ),
    ],
)
def test_features_files(name, text):
    Path(name).write_text(text)
    assert dx.Features(name).rules == {
        "age": dx.Rule(False, 0.5, 90, True, "increase"),
        "id": dx.Rule(True),
    }
