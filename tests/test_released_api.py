"""Every name, signature, command and flag of release 0.1.0 still works as it did.

tests/released/api.json holds what `snapshot` gave on that release. Additions pass.
"""

import ast
import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

import deepxplore as dx
from deepxplore.cli import gen_diff, main

STORED = Path(__file__).parent / "released"
RELEASED = STORED / "api.json"
DATASETS = ("drebin", "driving", "imagenet", "mnist", "pdf")
PROTOCOLS = ("__iter__", "__len__", "_repr_html_")


def signature(function):
    """As Python source, without annotations."""
    found = inspect.signature(function)
    bare = [own.replace(annotation=own.empty) for own in found.parameters.values()]
    text = str(found.replace(parameters=bare, return_annotation=found.empty))
    return re.sub(r"=<[^>]*>", "=...", text)


def parameters(text):
    """The positional names in order, the names that go by keyword, and the defaults."""
    arguments = ast.parse(f"def f{text}: pass").body[0].args
    positional = [own.arg for own in arguments.posonlyargs + arguments.args]
    keywords = [own.arg for own in arguments.args + arguments.kwonlyargs]
    defaults = dict.fromkeys(positional + keywords)
    defaults.update(zip(reversed(positional), reversed(arguments.defaults), strict=False))
    defaults.update(zip([a.arg for a in arguments.kwonlyargs], arguments.kw_defaults, strict=True))
    defaults = {name: node and ast.unparse(node) for name, node in defaults.items()}
    defaults |= {
        star: "" for star, own in (("*", arguments.vararg), ("**", arguments.kwarg)) if own
    }
    return positional, keywords, defaults


def signature_breaks(old, new):
    (old_order, old_keywords, before), (order, keywords, now) = parameters(old), parameters(new)
    if order[: len(old_order)] != old_order:
        yield f"takes {order} by position, not {old_order}"
    for name, default in before.items():
        if name not in now or (name in old_keywords and name not in keywords):
            yield f"no longer takes {name}"
        elif default is not None and now[name] != default:
            yield f"the default of {name} is {now[name]}, not {default}"
    yield from (f"requires {name}" for name in now.keys() - before.keys() if now[name] is None)


def members(thing):
    """A signature for each public method, and None for any other attribute."""
    foreign = dir(Exception) if isinstance(thing, type) and issubclass(thing, Exception) else ()
    names = {*dir(thing), *getattr(thing, "__dataclass_fields__", ())}.difference(foreign)
    found = {}
    for name in sorted(name for name in names if name[0] != "_" or name in PROTOCOLS):
        own = inspect.getattr_static(thing if isinstance(thing, type) else type(thing), name, None)
        if isinstance(own, classmethod | staticmethod):
            found[name] = signature(getattr(thing, name))
        elif inspect.isfunction(own):
            found[name] = signature(own.__get__(thing))
        else:
            found[name] = None
    return found


def describe(thing):
    if not isinstance(thing, type):
        return {"signature": signature(thing)} if inspect.isroutine(thing) else {}
    own = members(thing)
    facts = {
        "methods": {name: text for name, text in own.items() if text},
        "attributes": [name for name, text in own.items() if not text],
        "abstract": sorted(getattr(thing, "__abstractmethods__", ())),
        "bases": [
            base.__name__
            for base in thing.__mro__[1:-1]
            if base.__module__ == "builtins" or getattr(dx, base.__name__, None) is base
        ],
    }
    with contextlib.suppress(ValueError):  # An exception has none.
        facts["signature"] = signature(thing)
    if dataclasses.is_dataclass(thing):
        facts["fields"] = [field.name for field in dataclasses.fields(thing)]
    return facts


def breaks(old, new):
    """How a program written against the description `old` could fail on `new`."""
    for name, before in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        now = new[name]
        signatures = [(name, before.get("signature"), now.get("signature"))]
        signatures += [
            (f"{name}.{method}", text, now.get("methods", {}).get(method))
            for method, text in before.get("methods", {}).items()
        ]
        for label, was, text in signatures:
            if was:
                causes = signature_breaks(was, text) if text else ["is gone"]
                yield from (f"{label} {cause}" for cause in causes)
        for key in ("attributes", "bases", "accepts"):
            lost = set(before.get(key, ())).difference(now.get(key, ()))
            yield from (f"{name} has lost {item} from its {key}" for item in sorted(lost))
        for method in set(now.get("abstract", ())).difference(before.get("abstract", ())):
            yield f"{name}.{method} has become abstract"
        fields = before.get("fields", [])
        if [field for field in now.get("fields", ()) if field in fields] != fields:
            yield f"{name} has the fields {now.get('fields')}, not {fields}"


def public_names():
    found = {}
    for module in map(
        importlib.import_module, ("deepxplore", "deepxplore.toolkit", "deepxplore.cli")
    ):
        found |= {f"{module.__name__}.{n}": describe(getattr(module, n)) for n in module.__all__}
    return found


def returned_objects():
    """Instances have attributes that their public class does not declare."""
    seeds = np.load(STORED / "0.1.0/x.npy")[:1]
    models = {
        "Keras": dx.load_model(STORED / "0.1.0/a.keras", preprocess="none"),
        "ONNX": dx.load_model(STORED / "format-1/b.onnx", preprocess="none", output="logits"),
        "function": dx.load_model(
            lambda batch: np.tile([0.9, 0.1], (len(batch), 1)), preprocess="none"
        ),
    }
    run = dx.explore(list(models.values()), seeds, report=False)
    coverage = dx.coverage(models["Keras"], seeds)
    objects = {
        **{f"load_model({kind})": model for kind, model in models.items()},
        "load_seeds()": dx.load_seeds(seeds),
        "explore()": run,
        "replay()": dx.replay(run, list(models.values())),
        "coverage()": coverage,
        "coverage().state": coverage.state,
        "profile()": dx.profile(models["Keras"], seeds),
        **{f"load_dataset({name})": dx.load_dataset(name) for name in DATASETS},
    }
    return {name: {"attributes": list(members(own))} for name, own in objects.items()}


def help_text(entry, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        entry(*arguments)
    return text.getvalue()


def flags(text):
    """Every spelling of every flag that a help text lists, and each as `flag=choice`."""
    found = []
    for line in re.findall(r"^  (-\S.*?)(?:  |$)", text, re.MULTILINE):
        names = re.findall(r"(?:^|, )(-[\w-]+)", line)
        choices = "".join(re.findall(r"\{(.*?)\}", line)[:1]).split(",")
        found += names + [f"{name}={choice}" for name in names for choice in choices if choice]
    return {"accepts": found}


def command_lines():
    overview = help_text(main, ["--help"])
    found = {"deepxplore": flags(overview)}
    for command in re.findall(r"^    ([a-z][\w-]*)", overview, re.MULTILINE):
        found[f"deepxplore {command}"] = flags(help_text(main, [command, "--help"]))
    return found | {"gen_diff.py": flags(help_text(gen_diff, "mnist", ["--help"]))}


PARTS = {"names": public_names, "objects": returned_objects, "commands": command_lines}


def snapshot():
    return {part: collect() for part, collect in PARTS.items()}


@pytest.mark.parametrize("part", PARTS)
def test_nothing_released_has_changed(part):
    released = json.loads(RELEASED.read_text())[part]
    assert released and not list(breaks(released, PARTS[part]()))


@pytest.mark.parametrize("dataset", DATASETS)
def test_each_gen_diff_keeps_its_flags(dataset):
    released = json.loads(RELEASED.read_text())["commands"]["gen_diff.py"]
    now = flags(help_text(gen_diff, dataset, ["--help"]))
    assert not list(breaks({dataset: released}, {dataset: now}))


# The help shows these choices only in prose. Each parses if the missing file is the complaint.
UNLISTED = [
    *(
        f"run a b --seeds lost.npy --preprocess {name}"
        for name in ("none", "unit", "tf", "caffe", "torch", "unit,tf")
    ),
    *(
        f"run a b --seeds lost.npy --output {name}"
        for name in ("softmax", "logits", "sigmoid", "multilabel", "regression")
    ),
    *(f"run a b --seeds lost.npy --constraint {name}" for name in ("light", "occl")),
    *(
        f"coverage a --inputs lost.npy --criterion {name}"
        for name in ("nc", "tknc", "tknp", "nc,tknc")
    ),
    *(
        f"coverage a --inputs lost.npy --profile lost.npy --criterion {name}"
        for name in ("kmnc", "nbc", "snac", "all")
    ),
]


@pytest.mark.parametrize("line", UNLISTED)
def test_choices_that_the_help_does_not_list(cli, line):
    result = cli(*line.split())
    assert result.status == 2 and "lost.npy" in result.err


@pytest.mark.parametrize("constraint", ["light", "lighting", "occl", "occlusion", "blackout"])
def test_the_constraints_of_gen_diff(cli, constraint):
    result = cli(constraint, 1, 0.1, 10, 20, 50, 0, "--data", "lost.npy", dataset="mnist")
    assert result.status == 2 and "lost.npy" in result.err


SAMPLE = """
from abc import ABC, abstractmethod
from dataclasses import dataclass

@dataclass
class Part(ABC):
    size: int = 1
    colour: str = "red"
    label = "part"

    def move(self, seeds, inputs, pace=1, *, rng=None): pass
"""


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("pace=1", "pace: float = 1, more=2", None),
        ("rng=None", "extra=0, rng=None", None),
        ("*, rng", "rng", None),
        ('label = "part"', 'label = "part"; shape: int = 0', None),
        ("class Part", "class Piece", "Part is gone"),
        ("def move", "def shift", "Part.move is gone"),
        ("label =", "title =", "lost label"),
        ("seeds, inputs", "inputs, seeds", "by position"),
        ("pace=1", "more=2, pace=1", "by position"),
        ("pace=1, *", "*, pace=1", "by position"),
        ("inputs,", "inputs, /,", "no longer takes inputs"),
        ("rng=None", "generator=None", "no longer takes rng"),
        ("rng=None", "rng=None, space", "requires space"),
        ("pace=1", "pace=2", "default of pace"),
        ("pace=1", "pace", "default of pace"),
        ("int = 1", "int = 2", "default of size"),
        ("    size: int = 1", '    colour: str = "red"\n    size: int = 1', "fields"),
        ("    def move", "    @abstractmethod\n    def _new(self): pass\n    def move", "abstract"),
    ],
)
def test_the_check_tells_a_break_from_an_addition(old, new, complaint):
    def described(source):
        exec(source, names := {"__name__": __name__})
        return {name: describe(names[name]) for name in ("Part", "Piece") if name in names}

    assert old in SAMPLE
    found = "\n".join(breaks(described(SAMPLE), described(SAMPLE.replace(old, new))))
    assert complaint in found if complaint else not found


def test_the_check_misses_no_alias_or_choice():
    old = {"run": flags("  -t N, --target N  the model\n  --device {cpu,gpu}\n")}
    new = {"run": flags("  --target N  as -t did\n  --device {cpu,tpu}\n  --json\n")}
    assert [cause.split()[3] for cause in breaks(old, new)] == ["--device=gpu", "-t"]
