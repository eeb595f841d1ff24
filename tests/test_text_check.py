"""`check` on tiny text models and their ONNX exports, sound or with one planted fault."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from onnxruntime.quantization import quantize_dynamic
from transformers import AutoTokenizer

import deepxplore as dx
from deepxplore.cli import main
from samples.language import copy_tokenizer, export_onnx
from text_models import save

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def causal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("causal")
    module = save(folder / "source", "LlamaForCausalLM", num_key_value_heads=2)
    export_onnx(module, folder / "sound.onnx", cache=True)
    return folder, module


def beside(folder, to, **changes):
    copy_tokenizer(folder / "source", to, **changes)
    (to / "copy.onnx").write_bytes((folder / "sound.onnx").read_bytes())
    return to / "copy.onnx"


def test_a_sound_export_needs_no_flag_and_passes_every_stage(causal, tmp_path, capsys):
    folder, _ = causal
    assert (
        main(["check", f"hf:{folder / 'source'}", str(beside(folder, tmp_path / "c")), "--json"])
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert (result["verdict"], result["stage"], result["example"]) == ("same", None, None)
    assert [x["name"] for x in result["stages"] if x["outcome"] != "same"] == ["weights"]


@pytest.mark.parametrize(("fault", "stage"), [("mask", "padding"), ("positions", "cache")])
def test_a_fault_that_whole_texts_do_not_show(causal, tmp_path, fault, stage):
    folder, module = causal
    export_onnx(module, tmp_path / "copy.onnx", cache=True, fault=fault)
    result = dx.check(folder / "source", tmp_path / "copy.onnx")
    assert (result.verdict, result.stage) == ("broken", stage)
    assert result.stages[0].outcome == "skipped"  # It has no tokenizer of its own.


def test_a_wrong_weight_is_placed(causal, tmp_path):
    module = save(tmp_path / "other", "LlamaForCausalLM", num_key_value_heads=2)
    module.model.layers[1].mlp.down_proj.weight.data *= 1.1
    export_onnx(module, tmp_path / "copy.onnx")
    result = dx.check(causal[0] / "source", tmp_path / "copy.onnx")
    assert (result.stage, result.layer) == ("layers", "model.layers.1.mlp.down_proj")
    assert len(AutoTokenizer.from_pretrained(tmp_path / "other").encode(result.example)) == 1


def test_a_window_that_the_copy_lacks_shows_only_on_long_texts(tmp_path):
    module = save(
        tmp_path / "source", "MistralForCausalLM", num_key_value_heads=2, sliding_window=100
    )
    export_onnx(module, tmp_path / "copy.onnx")  # Its mask lets every token see all before it.
    result = dx.check(tmp_path / "source", tmp_path / "copy.onnx")
    assert result.stage == "context" and "sliding window is 100" in result.cause


def test_another_pre_tokenizer_is_shrunk_to_a_text_that_shows_it(causal, tmp_path):
    edit = {"tokenizer": lambda x: x["pre_tokenizer"].update(add_prefix_space=True)}
    result = dx.check(causal[0] / "source", beside(causal[0], tmp_path / "c", **edit))
    assert result.stage == "tokens" and len(result.example) == 1
    source, copy = (
        AutoTokenizer.from_pretrained(x) for x in (causal[0] / "source", tmp_path / "c")
    )
    assert source(result.example)["input_ids"] != copy(result.example)["input_ids"]
    assert (result.run.folder / "evidence/000000.txt").read_bytes().decode() == result.example
    assert "<mark" in (result.run.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("template", "says"),
    [
        ("{% for m in messages %}<script>{{ m.content }}{% endfor %}", "<script>"),
        ("{{ messages.__class__.__mro__ }}", "the template fails"),
    ],
)
def test_a_template_is_compared_in_a_sandbox_and_stays_text(causal, tmp_path, template, says):
    copy = beside(causal[0], tmp_path / "c")
    (tmp_path / "c/chat_template.jinja").write_text(template)
    result = dx.check(causal[0] / "source", copy)
    assert result.stage == "template" and len(result.example) == 1
    assert says in "".join(result.stages[-1].pieces[1])
    assert (result.run.folder / "report.html").read_text().count("<script>") == 1


def test_another_stop_token(causal, tmp_path):
    edit = {"generation_config": lambda x: x.update(eos_token_id=0)}
    result = dx.check(causal[0] / "source", beside(causal[0], tmp_path / "c", **edit))
    assert (result.stage, result.example) == ("stop", "<|im_end|>")


def test_the_cost_of_rounding_is_that_of_the_native_runtimes(causal, tmp_path):
    (folder, module), text = causal, "The ferry leaves at dawn, and the next one comes at noon."
    export_onnx(module, tmp_path / "float.onnx")
    quantize_dynamic(
        tmp_path / "float.onnx", tmp_path / "int8.onnx", op_types_to_quantize=["MatMul"]
    )
    result = dx.check(folder / "source", tmp_path / "int8.onnx", [text], min_agreement=0.5)
    assert result.verdict == "rounding"

    *ids, last = AutoTokenizer.from_pretrained(folder / "source")(text)["input_ids"]
    row = np.array([ids])
    feed = {
        "input_ids": row,
        "attention_mask": 0 * row + 1,
        "position_ids": np.arange(len(ids))[None],
    }
    theirs = torch.tensor(
        onnxruntime.InferenceSession(tmp_path / "int8.onnx").run(None, feed)[0][0]
    )
    ours = module(torch.tensor(row)).logits[0].detach()
    divergence = torch.kl_div(theirs.log_softmax(1), ours.log_softmax(1), log_target=True).sum(1)
    loss = torch.nn.functional.cross_entropy(theirs, torch.tensor([*ids[1:], last]))
    assert result.language.divergence.value == pytest.approx(divergence.mean().item(), rel=0.01)
    assert result.language.perplexities[1] == pytest.approx(loss.exp().item(), rel=1e-3)
    assert result.agreement == pytest.approx((ours.argmax(1) == theirs.argmax(1)).float().mean())


@pytest.mark.parametrize(
    ("pooling", "verdict"), [("", "same"), ("cls", "same"), ("mean", "broken")]
)
def test_an_embedder_has_its_own_pooling(tmp_path, pooling, verdict):
    module = save(source := tmp_path / "source", "BertModel")
    kinds = [
        {"type": f"sentence_transformers.models.{x}"}
        for x in ("Transformer", "Pooling", "Normalize")
    ]
    (source / "modules.json").write_text(json.dumps(kinds))
    (source / "1_Pooling").mkdir()
    (source / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    export_onnx(module, tmp_path / "copy.onnx", pooling=pooling)
    result = dx.check(source, tmp_path / "copy.onnx", ["one two", "word " * 300])
    assert result.verdict == verdict and "cuts 1 text" in result.notes[0]
    assert verdict == "same" or (result.layer == "pooling" and "by mean" in result.cause)


def test_other_models_have_no_seeds_built_in():
    with pytest.raises(dx.InputError, match="Give --seeds"):
        dx.check(np.sin, np.sin)


@pytest.mark.parametrize("option", [{"time_limit": 60}, {"constraint": "typing"}])
def test_options_that_would_do_nothing_are_refused(causal, option):
    with pytest.raises(dx.InputError, match="Leave out"):
        dx.check(causal[0] / "source", causal[0] / "sound.onnx", **option)
