"""report.html in a real browser, and the other things that people read."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import deepxplore as dx
from deepxplore.report.contact_sheet import _fit
from deepxplore.report.page import render
from deepxplore.report.pictures import font
from helpers import assert_refused, brightness_judge, linear, ramps, write_judges

pytestmark = pytest.mark.slow

ALL_LOADED = "[...document.images].every((image) => image.complete && image.naturalWidth > 0)"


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
def run(lenets, tmp_path_factory):
    seeds = dx.load_dataset("mnist").embedded_seeds(None)
    options = {"constraint": dx.Linf(epsilon=48), "max_seeds": 700, "shrink": False}
    return dx.explore(lenets, seeds, out=tmp_path_factory.mktemp("run"), **options)


@pytest.fixture
def page(show, run):
    """The report, in a folder of its own."""
    return show(shutil.copy(run.folder / "report.html", "alone.html"))


def ids(page):
    return [int(text[1:]) for text in page.locator(".card h3 a").all_inner_texts()]


def test_a_mailed_report_has_every_picture(page, run):
    assert run.counts["found"] > 600
    expect(page.locator("h1")).to_contain_text(f"{run.counts['found']} findings from")
    for text in (*run.model_names, run.folder.name, run.record.started[:10]):
        expect(page.locator("header")).to_contain_text(text)
    page.evaluate("while (!more.hidden) more.click()")
    page.wait_for_timeout(300)
    assert page.locator("#gallery img").count() == 3 * run.counts["found"] and page.evaluate(
        ALL_LOADED
    )


def test_past_the_budget_there_is_a_notice_and_no_broken_picture(show, run):
    Path("small.html").write_text(render(run, run.answer, picture_bytes=200_000), "utf-8")
    page = show("small.html")
    expect(page.locator("#budget")).to_contain_text(f"of its {run.counts['found']} findings")
    page.evaluate("while (!more.hidden) more.click()")
    page.wait_for_timeout(300)
    assert 0 < page.locator(".card img").count() < 600 and page.evaluate(ALL_LOADED)


def test_counts_follow_the_filters(page, run):
    page.select_option("#sort", "smallest")
    shown = [
        re.findall(r"\d+", text) for text in page.locator("#gallery .difference").all_inner_texts()
    ]
    sizes = [(int(levels), int(pixels)) for pixels, levels in shown]
    assert sizes == sorted(sizes) and sizes[0][0] == min(f.distance["linf"] for f in run)
    page.select_option("#apart", run.model_names[0])
    own = [f for f in run if f.dissenter == 0]
    counts = [
        int(text.rpartition("(")[2][:-1])
        for text in page.locator("#group option").all_inner_texts()[1:]
    ]
    assert sum(counts) == len(own) < run.counts["found"] and min(counts) > 0
    page.locator("#groups button").first.click()
    expect(page.locator("#status")).to_contain_text(f"of {counts[0]}.")
    assert set(ids(page)) <= {f.id for f in own}


def test_back_and_reload_keep_the_view_and_the_open_finding(page, run):
    page.select_option("#apart", run.model_names[0])
    view = ids(page)
    page.locator(".card h3 a").first.focus()
    page.keyboard.press("Enter")
    page.keyboard.press("ArrowRight")
    page.reload()
    expect(page.locator("dialog h3")).to_contain_text(f"#{view[1]} from")
    finding = run.findings[view[1]]
    expect(page.locator("dialog code").first).to_have_text(finding.file)
    assert not page.locator("a:not([href^='#'])").count()  # The folder may not come with the page.
    top = page.locator("dialog .answers td div").all_inner_texts()
    assert len(top) == 9 and [int(text[0]) for text in top[::3]] == finding.outputs
    shown = page.locator("dialog img").get_attribute("src")
    page.get_by_role("button", name="seed").click()
    assert page.locator("dialog img").get_attribute("src") != shown
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#apart")).to_have_value(run.model_names[0])
    assert ids(page) == view
    page.go_back()
    expect(page.locator("#apart")).to_have_value("")


def test_a_reload_keeps_the_filters_the_findings_shown_and_the_place(page, run):
    page.select_option("#sort", "id")
    page.click("#more")
    page.get_by_role("link", name="Coverage").click()
    view = ids(page)
    page.reload()
    assert ids(page) == view and len(view) == 96
    expect(page.locator("#sort")).to_have_value("id")
    expect(page.locator("#coverage h2")).to_be_in_viewport()


def test_the_first_screen_has_dissents_and_one_share(page, run):
    apart = sum(finding.dissenter == 0 for finding in run)
    expect(page.locator("header")).to_contain_text(f"{run.model_names[0]} in {apart}")
    assert page.locator("header").inner_text().count("%") == 1
    assert page.locator("#already img").count() == min(run.counts["already_disagreed"], 12) > 0


def test_a_real_row_is_shown_whole_with_its_twin_and_its_line(cli, show):
    rng = np.random.default_rng(0)
    rows = [
        f"{rng.choice(['f', 'm'])},{rng.integers(100)},{rng.integers(5000)}" for _ in range(600)
    ]
    lines = ["Applicants of May", "", "sex,income,debt", *rows[:2], "", *rows[2:]]
    Path("people.csv").write_text("\n".join(lines))
    Path("lender.py").write_text(
        "def grants():\n"
        "    return lambda x: (x.income + 30 * (x.sex == 'm') > 90 + 0 * x.debt).values"
    )
    words = ["lender.py:grants", "--seeds", "people.csv", "--protected", "sex", "--max-seeds", 60]
    assert cli("fairness", *words, "--out", "run").status == 0
    page = show("run/report.html")
    cards = page.locator("#segments .card, #already .card").all()
    assert page.locator("#segments .card").count() and len(cards) > 5
    for card in cards:
        line = int(re.search(r"line (\d+) of the file", card.inner_text())[1])
        cells = card.locator("td").all_inner_texts()
        assert ",".join(cells[:3]) == lines[line - 1] and 60 < int(cells[1]) <= 90
        assert cells[3] != cells[0] and cells[4:] == cells[1:3]
    page.locator("#gallery .card").first.click()
    line = int(re.search(r"line (\d+)", page.locator("dialog h3").inner_text())[1])
    seed = page.locator("dialog .changes td:nth-child(2)").all_inner_texts()
    assert ",".join(seed) == lines[line - 1]


def test_one_model_given_twice_gets_advice_that_can_work(cli):
    np.save("x.npy", ramps())
    shown = cli("run", "a.onnx", "a.onnx", *write_judges()[2:], "--seeds", "x.npy").out
    assert "give one alone" in shown and "another constraint" not in shown


def test_confirmed_guesses_and_definitions_are_on_the_page_only(cli):
    np.save("x.npy", ramps())
    for level in (110, 175):
        brightness_judge(level).save(f"{level}.keras")
    result = cli(
        "run", "110.keras", "175.keras", "--seeds", "x.npy", "--preprocess", "none", "--out", "run"
    )
    for text in ("gives class probabilities", "counts neurons that"):
        assert text not in result.out + result.err and text in Path("run/report.html").read_text()


def test_a_phone_needs_no_sideways_scrolling(show):
    models = [
        dx.load_model(brightness_judge(n), preprocess="none", name=f"{'длинное_имя' * 9}{n}")
        for n in (125, 175)
    ]
    page = show(dx.explore(models, ramps()).folder / "report.html")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    expect(page.locator(".card").first).to_contain_text("26 levels brighter")
    page.locator(".card").first.click()
    assert page.evaluate("large.scrollWidth <= large.clientWidth && large.offsetWidth <= 390")


def test_twenty_thousand_findings_draw_one_screenful(show, run, cli):
    folder = Path(shutil.copytree(run.folder, "large"))
    rows = list(run.rows("found"))
    lines = (json.dumps({**rows[n % len(rows)], "id": n}) + "\n" for n in range(20_000))
    (folder / "findings.jsonl").write_text("".join(lines))
    record = json.loads((folder / "run.json").read_text())
    record["counts"]["seeds"] += 20_000 - len(rows)
    record["counts"]["found"] = 20_000
    (folder / "run.json").write_text(json.dumps(record))
    assert (
        cli("report", folder).status == 0 and (folder / "report.html").stat().st_size < 18 * 2**20
    )
    page = show(folder / "report.html")
    page.select_option("#sort", "largest")
    page.click("#more")
    expect(page.locator("#status")).to_contain_text("96 of 20,000")
    assert page.locator("#gallery .card").count() == 96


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


def test_a_group_goes_from_the_seeds_answer_to_the_findings(show):
    """Two of three models leave the seed's answer, so the one that stands apart kept it."""
    models = [brightness_judge(level) for level in (120.5, 120.5, 250)]
    run = dx.explore(models, ramps(), preprocess="none", class_names=["malicious", "benign"])
    expect(show(run.folder / "report.html").locator("#groups")).to_have_text(
        "malicious → benign (4)"
    )


def test_the_commands_on_the_page_work_as_shown(cli, show):
    np.save("x.npy", ramps(40))
    cli(
        "run",
        *write_judges(),
        "--seeds",
        "x.npy",
        "--batch-size",
        1,
        "--time-limit",
        1e-3,
        "--out",
        "my run",
    )
    page = show("my run/report.html")
    advice = page.locator(".warning").first.inner_text().partition("run: deepxplore ")[2]
    assert cli(*shlex.split(advice)).status == 0 and dx.Run("my run").complete
    again = page.locator("pre").inner_text().partition("deepxplore ")[2]
    assert cli(*shlex.split(again), "--out", "again").status == 0 and dx.Run("again").complete


def test_markdown_is_added_to_a_file_and_names_stay_text(cli):
    np.save("x.npy", ramps())
    first, second, *options = write_judges()
    name = shutil.move(first, "[x](y)|<b>@all.onnx")
    words = [name, second, *options, "--seeds", "x.npy", "--markdown"]
    assert_refused(cli("run", *words, "missing/s.md"), "missing/s.md")
    assert cli("run", *words, "s.md", "--out", "run").status == 0
    assert cli("check", *words, "s.md").status == 1
    assert cli("replay", "run", "--markdown", "s.md").status == 0
    text = Path("s.md").read_text("utf-8")
    titles = [line for line in text.splitlines() if line.startswith("### ")]
    assert [own[4:10] for own in titles] == ["4 find", "Broken", "Replay"]
    assert "\\[x\\](y)\\|\\<b\\>@" in text and "@all" not in text


def test_the_contact_sheet_tells_long_and_cyrillic_names_apart():
    assert _fit("resnet" * 20 + "_old") != _fit("resnet" * 20 + "_new")
    assert bytes(font().getmask("ж")) != bytes(font().getmask("я"))


def test_steering_reads_as_degrees():
    assert [dx.Steering().answer_text(own, ()) for own in (-0.446, 0.1)] == [
        "25.6° right",
        "5.7° left",
    ]
    assert dx.Steering().gap_text(0.546) == "31.3°"
