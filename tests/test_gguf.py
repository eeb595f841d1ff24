"""`check` on a tiny GGUF file, run by llama.cpp. It needs the `gguf` extra."""

import json

import numpy as np
import pytest

import deepxplore as dx
from samples.language import edit_gguf, in_halves, quantise_gguf
from text_models import SPECIAL, TEMPLATE, save

pytest.importorskip("llama_cpp", reason="the gguf extra is not installed")
gguf = pytest.importorskip("gguf")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gguf")
    module = save(folder / "source", "LlamaForCausalLM", num_key_value_heads=2)
    writer, names = (
        gguf.GGUFWriter(folder / "F16.gguf", "llama"),
        gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2),
    )
    sizes = {"context_length": 256, "embedding_length": 64, "feed_forward_length": 128}
    sizes |= {"block_count": 2, "head_count": 4, "head_count_kv": 2, "file_type": 1}
    settings = {"layer_norm_rms_eps": 1e-6, "rope_freq_base": 1e4, "chat_template": TEMPLATE}
    settings |= {"tokenizer_model": "gpt2", "tokenizer_pre": "gpt-2", "add_bos_token": False}
    tokens = json.loads((folder / "source/tokenizer.json").read_text())["model"]
    settings["token_list"] = sorted(tokens["vocab"], key=tokens["vocab"].get)
    settings["token_types"] = [3 if token in SPECIAL else 1 for token in settings["token_list"]]
    settings |= {"token_merges": [" ".join(pair) for pair in tokens["merges"]]}
    for name, value in (sizes | settings | {"bos_token_id": 1, "eos_token_id": 2}).items():
        getattr(writer, f"add_{name}")(value)
    for path, weight in module.state_dict().items():
        values = weight.numpy()
        if heads := {"q_proj": 4, "k_proj": 2}.get(path.split(".")[-2]):
            values = values.reshape(heads, 2, -1, 64).swapaxes(1, 2).reshape(values.shape)
        values = values.astype(np.float16) if values.ndim == 2 else values
        writer.add_tensor(names.get_name(path, (".weight",)), values)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    quantise_gguf(folder / "F16.gguf", folder / "Q4_0.gguf", "Q4_0")
    return folder


@pytest.mark.parametrize(("kind", "verdict"), [("F16", "rounding"), ("Q4_0", "lossy")])
def test_a_sound_file_is_not_broken_and_leaves_the_source_as_it_was(folder, kind, verdict):
    source = dx.load_model(folder / "source")
    before = [weight.clone() for weight in source.loaded.adapter.module.parameters()]
    result = dx.check(source, folder / f"{kind}.gguf")
    assert result.verdict == verdict and (result.language.divergence.value < 1e-4) == (
        kind == "F16"
    )
    assert all(map(np.array_equal, before, source.loaded.adapter.module.parameters()))


@pytest.mark.parametrize(
    ("settings", "tensors", "stage", "says"),
    [
        ({"*.rope.freq_base": 5e3}, {}, "layers", "rope.freq_base is 5000, not 10000"),
        ({"*.attention.layer_norm_rms_epsilon": 1e-3}, {}, "layers", "epsilon is 0.001"),
        ({}, {"blk.1.attn_k.weight": in_halves(2)}, "weights", "not interleaved"),
        ({}, {"blk.0.ffn_norm.weight": lambda x: 1.01 * x}, "weights", "blk.0.ffn_norm.weight"),
        ({"tokenizer.ggml.add_bos_token": True}, {}, "tokens", "BOS"),
        ({"tokenizer.ggml.eos_token_id": 0}, {}, "stop", "<|endoftext|>"),
        ({"tokenizer.chat_template": None}, {}, "template", "no chat template"),
        ({"tokenizer.chat_template": "{{ ''.__class__.__mro__ }}"}, {}, "template", "fails"),
        ({"*.context_length": 128}, {}, "context", "declares 128"),
    ],
)
def test_a_fault_shows_through_four_bit_rounding(folder, tmp_path, settings, tensors, stage, says):
    edit_gguf(gguf.GGUFReader(folder / "Q4_0.gguf"), tmp_path / "copy.gguf", settings, tensors)
    result = dx.check(folder / "source", tmp_path / "copy.gguf")
    assert (result.verdict, result.stage) == ("broken", stage) and says in result.cause


def test_a_damaged_file_is_refused(folder, tmp_path):
    (tmp_path / "cut.gguf").write_bytes((folder / "F16.gguf").read_bytes()[:20_000])
    with pytest.raises(dx.InputError, match=r"cut\.gguf cannot be read as a GGUF model"):
        dx.check(folder / "source", tmp_path / "cut.gguf")
