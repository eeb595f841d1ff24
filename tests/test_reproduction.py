import re
from pathlib import Path

import numpy as np
import pytest
from skimage.metrics import structural_similarity

import deepxplore as dx
import reproduce
from experiments import EXPERIMENTS, figures, page, pollution, table12, verdicts
from experiments.lab import Lab
from helpers import ROOT, assert_refused, brightness_judge, ramps

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("results"), "tiny", None, ["mnist", "drebin"])


@pytest.mark.parametrize("name", [name for name in EXPERIMENTS if name != "fairness"])
def test_an_experiment_reaches_the_page_and_is_not_run_twice(lab, name, monkeypatch):
    experiment = EXPERIMENTS[name]
    lab.carry_out(name, experiment)
    Path(f"{name}.json").write_bytes((lab.out / f"{name}.json").read_bytes())
    text = page.render(Path(), draw=True)
    assert not re.search(r"\bnan\b|\binf\b", text)
    assert {path.name for path in Path().glob("*.png")} == set(re.findall(r"\((\S+\.png)\)", text))
    monkeypatch.setattr(experiment, "measure", None)
    lab.carry_out(name, experiment)


def test_the_committed_page_is_what_the_committed_numbers_give():
    assert page.render(ROOT / "results") == (ROOT / "results/README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("checks", "verdict"),
    [
        ([verdicts.level(95, 100), verdicts.direction([1, 1.1, 0.9])], "matches"),
        ([verdicts.level(93, 55), verdicts.level(55, 55)], "stronger than published"),
        ([verdicts.level(0.01, 1, less=True)], "stronger than published"),
        ([verdicts.level(94.7, 96.4, 0.01), verdicts.level(99, 96, 0.01)], "weaker"),
        ([verdicts.direction([1, 1.1, 0.9]), verdicts.level(1, 14)], "weaker"),
        ([verdicts.direction([-1, 0.2, 1]), verdicts.level(0.1, 14)], "no effect found"),
        ([verdicts.direction(-3), verdicts.direction([-1, -1.1, -0.9])], "the opposite"),
    ],
)
def test_the_rule_for_verdicts(checks, verdict):
    assert verdicts.Claim("", "", "", checks).verdict == verdict


def test_intervals_by_hand():
    assert figures.spread([1, 2, 3]) == "2.00 ± 2.48"  # t is 4.303, and the error 1/√3.
    assert figures.rate(50, 100) == "50% (40% to 60%)"


def test_structural_similarity_matches_scikit_image():
    first, second = np.random.default_rng(0).integers(256, size=(2, 784))
    expected = structural_similarity(first[:783], second[:783], win_size=783, data_range=255)
    assert pollution.similarities(first[None], second[None])[0, 0] == pytest.approx(
        expected, abs=0.005
    )


def test_a_wider_variant_starts_as_the_control_with_filters_added():
    control, wider = map(table12.start_of_variant, (0, 2))
    images = np.random.default_rng(0).random((3, 28, 28, 1), np.float32)
    assert not np.allclose(wider(images), control(images), atol=1e-4)
    for name, shared in (("block1_conv1", 4), ("block2_conv1", 12)):
        kernel = wider.get_layer(name).kernel
        kernel.assign(kernel.numpy() * (np.arange(shared + 2) < shared))
    np.testing.assert_allclose(wider(images), control(images), atol=1e-6)


def test_stand_ins_are_refused_and_quick_leaves_the_results_alone(monkeypatch, capsys):
    monkeypatch.setenv("DEEPXPLORE_OFFLINE", "1")
    assert reproduce.main(["table3", "--quick", "--out", "quick"]) == 2
    assert "DEEPXPLORE_OFFLINE" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        reproduce.main(["--quick", "--out", str(ROOT / "results")])


def test_retraining_a_users_models_on_majority_votes(cli):
    files = [f"{level}.keras" for level in (110, 175, 185)]
    for file in files:
        brightness_judge(int(file[:3])).save(file)
    np.save("x.npy", ramps())
    np.save("y.npy", np.zeros(4, int))
    cli("run", *files, "--seeds", "x.npy", "--preprocess", "none", "--out", "run")
    assert [finding.majority for finding in dx.Run("run")] == [0] * 4
    assert_refused(cli("retrain", "run", "--train", "x.npy", "--out", "new"), "--labels")
    assert (
        cli("retrain", "run", "--train", "x.npy", "--labels", "y.npy", "--out", "new").status == 0
    )
    assert sorted(path.name for path in Path("new").iterdir()) == files
    assert cli("replay", "run", "--models", *sorted(Path("new").iterdir())).status == 0
    assert cli("replay", "run").status == 0


MODULE = """
import torch

def net():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2), torch.nn.Softmax(1))
    with torch.no_grad():  # It reads the class from the left half, and is swayed by the light.
        left = (torch.arange(64) % 8 < 4).float() / 4
        module[1].weight.copy_(torch.stack([-left, left]))
        module[1].bias.copy_(torch.tensor([4.0, -4.0]))
    return module.eval()
"""


def test_retraining_a_pytorch_model_helps_on_inputs_that_it_has_not_seen(cli):
    import torch
    from safetensors.torch import load_file

    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    images = rng.integers(-8, 9, (400, 8, 8, 1)) + 128
    images += np.where(np.arange(8) < 4, 20, -20)[:, None] * (2 * labels - 1)[:, None, None, None]
    np.save("x.npy", images.astype(np.uint8))
    np.save("y.npy", labels)
    Path("net.py").write_text(MODULE)
    given = ["--seeds", "x.npy", "--labels", "y.npy", "--preprocess", "unit", "--max-seeds", 100]
    assert cli("run", "net.py:net", *given, "--out", "run").status == 0
    options = ["--train", "x.npy", "--labels", "y.npy", "--learning-rate", 0.03, "--allow-code"]
    shown = cli("retrain", "run", *options, "--out", "new").out
    before, after = re.search(r"under random lighting +(\S+)% +(\S+)%", shown).groups()
    assert float(after) > float(before) + 10

    exec(MODULE, scope := {})
    old, new = scope["net"](), scope["net"]()
    new.load_state_dict(load_file("new/net.safetensors"))
    brighter = torch.tensor((images + 50) / 255).float()
    right = [(model(brighter).argmax(1).numpy() == labels).mean() for model in (old, new)]
    assert right == [0.5, 1]
