"""report.html in a real browser."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import deepxplore as dx
from helpers import brightness_judge, linear, ramps


@pytest.fixture(scope="module")
def browser():
    program = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if program is None:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser):
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on(
        "request", lambda r: r.url.startswith(("file:", "data:", "about:")) or trouble.append(r.url)
    )

    def open_page(path):
        page.goto(Path(path).resolve().as_uri())
        return page

    yield open_page
    page.close()
    assert not trouble


@pytest.fixture(scope="module")
def run(lenets, digits, tmp_path_factory):
    return dx.explore(lenets, digits, constraint="occlusion", out=tmp_path_factory.mktemp("run"))


def ids(page):
    return [int(text[1:]) for text in page.locator(".card p b").all_inner_texts()]


def test_the_page_alone_answers_filters_and_sorts(show, run):
    page = show(shutil.copy(run.folder / "report.html", "alone.html"))
    expect(page.locator("h1")).to_contain_text(f"{run.counts['found']} findings from")
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth === 28)")
    page.select_option("#sort", "smallest")
    assert (
        ids(page)
        == [f.id for f in sorted(run, key=lambda f: (f.outside_data, f.distance["l1"]))][:48]
    )
    page.select_option("#dissenter", "1")
    assert set(ids(page)) <= {f.id for f in run if f.dissenter == 1} and ids(page)
    page.locator("#groups button").first.click()
    chosen = [run.findings[id_] for id_ in ids(page)]
    assert len({(f.dissenter, f.outputs[f.dissenter]) for f in chosen}) == 1
    expect(page.locator("body")).to_contain_text("a neuron is one channel")


def test_twenty_thousand_findings_draw_one_screenful(show, run, cli):
    folder = Path(shutil.copytree(run.folder, "large"))
    rows = list(run.rows("found"))
    lines = (json.dumps({**rows[n % len(rows)], "id": n}) + "\n" for n in range(20_000))
    (folder / "findings.jsonl").write_text("".join(lines))
    record = json.loads((folder / "run.json").read_text())
    record["counts"]["seeds"] += 20_000 - len(rows)
    record["counts"]["found"] = 20_000
    (folder / "run.json").write_text(json.dumps(record))
    assert cli("report", folder).status == 0 and (folder / "report.html").stat().st_size < 8 * 2**20
    page = show(folder / "report.html")
    page.select_option("#sort", "largest")
    page.click("#more")
    expect(page.locator("#status")).to_contain_text("96 of 20,000")
    assert page.locator(".card").count() == 96


def test_file_names_stay_text(show):
    Path("photos").mkdir()
    names = ["<b>.png", "<img src=x onerror=boom()>.png", "=1+1.png", "<!--<script>.png"]
    for name, image in zip(names, ramps(), strict=True):
        Image.fromarray(image[..., 0]).save(Path("photos", name))
    models = [
        dx.load_model(brightness_judge(n), preprocess="none", name=f"</script><i>{n}")
        for n in (125, 175)
    ]
    page = show(dx.explore(models, "photos", method=dx.DeepXplore(target=0)).folder / "report.html")
    for name in [*names, "</script><i>125"]:
        expect(page.locator("#gallery")).to_contain_text(name)
    assert page.locator("i").count() == 0


def test_a_table_shows_before_and_after_also_in_a_notebook(show):
    models = [linear([[0, 1]], [0, -level], "softmax") for level in (4.5, 9.5)]
    frame = pd.DataFrame({"<u>=1+1": [0, 1, 2, 12]})
    run = dx.explore(models, frame, method=dx.DeepXplore(target=0))
    Path("notebook.html").write_text("<meta charset=utf-8>" + run._repr_html_(), "utf-8")
    table = show("notebook.html").frame_locator("iframe").locator(".changes").first
    expect(table.locator("td").first).to_have_text("<u>=1+1")
    expect(table.locator("td").last).to_have_text("5")
