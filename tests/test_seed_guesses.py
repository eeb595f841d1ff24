"""Each guess about seeds is right or a question, and a stored one is not made again."""

from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import deepxplore as dx
from deepxplore.readers.labels import read_labels
from deepxplore.readers.spec import SeedsSpec
from deepxplore.resolve.seeds import Reading, resolve_seeds

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(40, 200, (4, 6, 8, 3), np.uint8)
MEASURED = "0.5,0.1,0.7\n0.2,0.9,0.4\n0.3,0.8,0.1\n0.6,0.2,0.9\n0.1,0.4,0.3\n"


def model(shape=None, **members):
    usual = {
        "name": "m",
        "input_shape": shape,
        "seed_shape": shape,
        "input_shapes": {},
        "preprocess": None,
        "preprocessing": None,
        "columns": (),
        "categories": {},
        "takes_missing": True,
        "needs_text": lambda numbers: False,
    }
    return SimpleNamespace(**usual | members)


def everything(source, *models, **options):
    seeds = dx.load_seeds(source, models=models, **options)
    return seeds.load(range(len(seeds)))


def csv(text):
    Path("rows.csv").write_text(text)
    return "rows.csv"


def photos(*pictures):
    Path("photos").mkdir(exist_ok=True)
    for number, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(f"photos/{number:02}.png")
    return "photos"


def stored(spec):
    return msgspec.json.decode(msgspec.json.encode(spec), type=SeedsSpec)


def test_a_stored_table_is_read_alike_without_running_a_model():
    source = csv("id,day,town,size\n1,03/04/2024,Ayr,5\n2,05/04/2024,Ely,7\n")
    first, spec = resolve_seeds(source, [model(needs_text=lambda _: True)], Reading(dates="dmy"))
    assert (spec.inputs, spec.takes_text) == (("day", "town", "size"), True)
    assert (spec.sources["takes_text"], spec.sources["dates"]) == ("tested", "given")
    again, same = resolve_seeds(source, [model(needs_text=pytest.fail)], Reading(), stored(spec))
    assert same == spec and again.space.to_config() == first.space.to_config()
    assert again.load([0, 1]).tolist() == first.load([0, 1]).tolist()


def test_stored_sizes_and_layouts_are_kept():
    source = {"photo": photos(*PIXELS), "other": PIXELS.transpose(0, 3, 1, 2)}
    first, spec = resolve_seeds(source, [], Reading(input_size=(4, 5), resize="nearest"))
    assert spec.parts["photo"].sources == {"image_shape": "given", "resize": "given"}
    again = resolve_seeds(source, [], Reading(pictures=False), stored(spec))[0]
    assert again.space.parts["other"].is_picture and (again.load([1]) == first.load([1])).all()
    Path("saved.npz").write_bytes(again.space.encode(again.load([1])[0]))
    assert (np.load("saved.npz")["other"] == source["other"][1]).all()
    assert (again.space.decode(Path("saved.npz")) == again.load([1])[0]).all()


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_each_channel_keeps_its_range(axes):
    weather = np.stack([RNG.normal(20, 3, (20, 24)), RNG.normal(1013, 8, (20, 24))], -1)
    seeds = weather.astype("float32").transpose(axes)

    def warmest(batch):
        return batch.transpose(axes)[..., 0].mean(axis=1)

    run = dx.explore([warmest], seeds, output="regression", tolerance=0.5, report=False)
    found, weather = run.inputs().transpose(axes), seeds.transpose(axes)
    assert len(found) and dx.replay(run, [warmest]).ok
    assert (found.max(axis=(0, 1)) <= weather.max(axis=(0, 1))).all()
    assert (found.min(axis=(0, 1)) >= weather.min(axis=(0, 1))).all()


GREY = RNG.random((4, 20, 30, 1))


@pytest.mark.parametrize(
    ("array", "is_picture"),
    [
        (GREY * 80 - 80, False),
        (GREY, False),
        (GREY.transpose(0, 3, 1, 2), False),
        (GREY.repeat(3, axis=3), False),
        (RNG.random((4, 20, 30, 3)), False),
        (GREY * [30, 1000, 100], False),
        (RNG.integers(40, 180, (9, 24, 2)), False),
        (PIXELS / 255, True),
        (((PIXELS[..., :1] / 255 - 0.13) / 0.31).astype("float32"), True),
        ((PIXELS / 255 - [0.48, 0.45, 0.4]) / 0.22, True),
        (200 * GREY + 50 * RNG.random((4, 20, 30, 3)), True),
    ],
)
def test_values_tell_a_picture_from_another_grid(array, is_picture):
    space = dx.load_seeds(array).space
    assert space.is_picture == dx.Space.from_config(space.to_config()).is_picture == is_picture
    assert dx.load_seeds(array, pictures=not is_picture).space.is_picture != is_picture


def test_a_spectrogram_gets_no_lighting_but_a_declared_picture_does():
    def loudness(batch):
        return batch.mean(axis=(1, 2, 3))

    options = {"output": "regression", "report": False}
    assert dx.explore([loudness], GREY, **options).record.settings.constraint["name"] == "linf"
    run = dx.explore([loudness], 255 * GREY, preprocess="unit", **options)
    assert run.record.settings.constraint["name"] == "lighting"


@pytest.mark.parametrize("top", [1, 255])
@pytest.mark.parametrize("channels", [1, 3])
def test_channels_first_are_pictures_and_are_saved_as_they_came(top, channels):
    seeds = PIXELS[..., :channels].transpose(0, 3, 1, 2)
    seeds = seeds if top == 255 else (seeds / 255).astype("float32")

    def judge(batch):
        assert batch.shape[1:] == (channels, 6, 8)
        level = 255 * batch[:, 0].mean(axis=(1, 2)) / top
        return np.stack([150 - level, level - 150], axis=1)

    run = dx.explore([judge], seeds, output="logits", preprocess="none")
    assert run.record.settings.constraint["name"] == "lighting" and len(run.findings) == 4
    for finding in run:
        assert (np.load(run.folder / finding.seed_file) == seeds[finding.seed]).all()
        assert judge(np.load(run.folder / finding.file)[None]).argmax() == 1
    assert dx.replay(run, [dx.load_model(judge, preprocess="none", output="logits")]).ok


def test_a_function_that_preprocesses_gets_the_seeds_layout():
    seeds = PIXELS.transpose(0, 3, 1, 2)
    assert (everything(seeds, model(preprocess=lambda batch: batch[:, ::-1])) == seeds).all()


def test_a_flat_model_is_not_taken_for_a_grey_square():
    source, flat = photos(RNG.integers(0, 255, (24, 32, 3), np.uint8)), model((2304,))
    for options in ({}, {"input_size": (24, 32)}):
        with pytest.raises(dx.InputError, match="--input-size 48,48"):
            everything(source, flat, **options)
    assert everything(source, flat, input_size=(48, 48)).shape == (1, 48, 48, 1)
    assert everything(source, model((768,))).shape == (1, 24, 32, 1)
    assert everything(source, model((784,))).shape == (1, 28, 28, 1)


def test_images_of_different_sizes_need_a_size():
    source = photos(*[PIXELS[0]] * 30, PIXELS[0, :5])
    with pytest.raises(dx.InputError, match=r"30\.png has 5x8 pixels.*--input-size"):
        everything(source, model((None, None, 3)))
    assert everything(source, model((6, None, 3))).shape == (31, 6, 8, 3)
    assert everything(source, model(), input_size=(2, 2)).shape == (31, 2, 2, 3)


@pytest.mark.parametrize("height", [1, 3])
def test_a_size_with_the_height_of_a_channel_count(height):
    source = photos(PIXELS[0])
    expected = Image.fromarray(PIXELS[0]).resize((7, height), Image.Resampling.BILINEAR)
    for models in ([], [model((3, None, None))]):
        assert (
            everything(source, *models, input_size=(height, 7))[0].tolist()
            == np.array(expected).tolist()
        )


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("1,2,\n4,7,6\n7,1,9\n", [1, 2, np.nan]),
        ("1,,\n4,7,6\n7,1,9\n", [1, np.nan, np.nan]),
        ("n/a,2,NULL\n4,7,6\n7,1,9\n", [np.nan, 2, np.nan]),
        ("-,2,red\n4,7,blue\n7,1,red\n", [np.nan, 2]),
        ("1,2,7\n?,?,?\nNA,NA,5\n", [1, 2, 7]),
        ("5,2024-01-01\n6,2024-01-02\n7,2024-01-03\n", [5]),
        ("Export\n1,2,5\n4,7,6\n7,1,9\n", [1, 2, 5]),
        ("No,Na\n1,\n2,\n3,6\n", [1, np.nan]),
    ],
)
def test_unusual_first_rows_are_read_once(text, first):
    rows = everything(csv(text))
    assert len(rows) == 3
    np.testing.assert_array_equal(rows[0], first)


@pytest.mark.parametrize("top", ["400,410,420", "431.5,502.1,611", "unknown,0.3,0.2"])
def test_a_row_that_may_be_names_is_a_question(top):
    source = csv(f"{top}\n{MEASURED}")
    with pytest.raises(dx.InputError, match=r"row 1 .*--header-rows 1"):
        everything(source)
    assert everything(source, header_rows=1)[0].tolist() == [0.5, 0.1, 0.7]
    assert len(everything(source, model(columns=top.split(",")))) == 5
    assert len(everything(source, header_rows=0, ignore_columns=["0"])) == 6


@pytest.mark.parametrize("units", ["kg,m,s", "-,-,[s]", ",cm,", ",-,-"])
def test_a_row_of_units_is_no_seed(units):
    source = csv(f"a,b,c\n{units}\n{MEASURED}")
    with pytest.raises(dx.InputError, match=r"row 2 .*--header-rows 2"):
        everything(source)
    assert (
        everything(source, header_rows=2).tolist()
        == np.loadtxt(MEASURED.split(), delimiter=",").tolist()
    )


def dates_read(cells, **options):
    pd.DataFrame({"day": cells, "size": [3, 9]}).to_csv("rows.csv", index=False)
    seeds = dx.load_seeds("rows.csv", models=[model(columns=["day"])], **options)
    return [seeds.space.types[0].cell(row[0]) for row in seeds.load([0, 1])]


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%Y/%m/%d",
        "%m/%d/%y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%a %d %b %Y",
    ],
)
def test_dates_in_other_forms(form):
    days = pd.to_datetime(["2024-03-04", "2024-03-25"])
    assert dates_read(days.strftime(form)) == ["2024-03-04", "2024-03-25"]
    late = (days + pd.Timedelta(hours=14)).strftime(f"{form} %I:%M %p")
    assert dates_read(late) == ["2024-03-04T14:00:00", "2024-03-25T14:00:00"]


def test_unclear_dates_are_a_question_if_a_model_reads_them():
    cells = ["01/02/2024", "03/04/2024"]
    with pytest.raises(dx.InputError, match=r"'day'.*01/02/2024.*--dates mdy or dmy"):
        dates_read(cells)
    assert everything("rows.csv").tolist() == [[3], [9]]
    assert dates_read(cells, dates="dmy") == ["2024-02-01", "2024-04-03"]
    assert dates_read(cells, dates="mdy") == ["2024-01-02", "2024-03-04"]
    assert dates_read(cells, dates="text") == cells


@pytest.mark.parametrize("text", ["", "\n\n", ",\n"])
def test_an_empty_labels_file(text):
    with pytest.raises(dx.InputError, match=r"rows\.csv is empty"):
        read_labels(csv(text), range(3))
