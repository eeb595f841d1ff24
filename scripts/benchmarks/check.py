"""`check` on the zoo's sound and faulty copies. For a part, run `python -m benchmarks.check`."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import deepxplore as dx
from samples.zoo import manifest
from samples.zoo.manifest import ARCHITECTURES, Entry

from . import baselines
from .common import Row, Setup


def _check(folder: Path, entry: Entry) -> Row:
    source = entry.source if entry.source.startswith("hf:") else str(folder / entry.source)
    files, began = (str(folder / entry.copy), str(folder / entry.seeds)), time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        try:
            result = dx.check(source, *files, preprocess=entry.preprocess, out=out, report=False)
        except Exception as error:  # One crash is a miss, and must not hide the other results.
            return {"verdict": "error", "layer": None, "cause": repr(error)}
        row = {name: getattr(result, name) for name in ("verdict", "layer", "cause", "agreement")}
    row["seconds"] = round(time.perf_counter() - began, 1)
    print(entry.name, row["verdict"], row["layer"], f"{row['seconds']} s", flush=True)
    return row


def _cached(
    file: Path,
    entries: Sequence[Entry],
    measure: Callable[[Path, Entry], Row],
    again: str | None = None,
) -> dict[str, Row]:
    """Results by name. In the file, an entry's last line counts."""
    lines = file.read_text().splitlines() if file.exists() else []
    results = {row["name"]: row for row in map(json.loads, lines)}
    for entry in entries:
        stale = again is not None and again in entry.name
        if stale or entry.name not in results or results[entry.name].get("verdict") == "error":
            results[entry.name] = {"name": entry.name, **measure(file.parent, entry)}
            with file.open("a") as stream:
                print(json.dumps(results[entry.name]), file=stream)
    return results


def _summarise(entries: Sequence[Entry], results: dict[str, Row]) -> Row:
    sound, faulty = ([each for each in entries if bool(each.fault) == flag] for flag in (0, 1))
    broken = [each for each in entries if results[each.name]["verdict"] == "broken"]
    placed = [each for each in broken if results[each.name]["layer"] in each.layers]
    return {
        "method": "check",
        "sound called broken": f"{sum(each in broken for each in sound)} of {len(sound)}",
        "caught": f"{sum(each in broken for each in faulty)} of {len(faulty)}",
        "placed": f"{len(placed)} of {len(faulty)}",
        "no verdict": sum(results[e.name]["verdict"] in ("unproven", "error") for e in entries),
    }


def _miss(entry: Entry, result: Row) -> str | None:
    if not entry.fault:
        return "sound, but called broken" if result["verdict"] in ("broken", "error") else None
    if result["verdict"] != "broken":
        return "not caught"
    return None if result["layer"] in entry.layers else "misplaced"


def tables(
    folder: Path, entries: Sequence[Entry], with_check: bool = True, again: str | None = None
) -> tuple[list[Row], list[Row]]:
    """The figures by architecture and precision, and every miss of `check`."""
    others = _cached(folder / "baselines.jsonl", entries, baselines.measure)
    ours = _cached(folder / "check.jsonl", entries, _check, again) if with_check else {}
    groups: dict[tuple[str, str], list[Entry]] = {}
    for entry in sorted(entries, key=lambda each: each.precision != "float32"):
        precision = "float32" if entry.precision == "float32" else "reduced"
        groups.setdefault((entry.architecture, precision), []).append(entry)
    figures = []
    for (architecture, precision), group in groups.items():
        rows = ([_summarise(group, ours)] if ours else []) + baselines.summarise(group, others)
        figures += [{"architecture": architecture, "precision": precision, **row} for row in rows]
    misses = [
        {"copy": entry.name, "miss": miss, "planted at": entry.planted or ""}
        | {name: ours[entry.name][name] or "" for name in ("verdict", "layer", "cause")}
        for entry in entries
        if ours and (miss := _miss(entry, ours[entry.name]))
    ]
    return figures, misses


def run(setup: Setup) -> list[Row]:
    if setup.zoo is None:
        raise dx.InputError("Give --zoo, a folder that `python -m samples.zoo` has built.")
    figures, misses = tables(setup.zoo, manifest.read(setup.zoo))
    print(setup.table(misses) if misses else "No misses.", end="\n\n")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path, help="a folder that `python -m samples.zoo` has built")
    parser.add_argument("--only", nargs="+", choices=ARCHITECTURES, default=ARCHITECTURES)
    parser.add_argument(
        "--again",
        nargs="?",
        const="",
        metavar="TEXT",
        help="check anew every copy, or those with TEXT in their name",
    )
    parser.add_argument("--baselines", action="store_true", help="do not run check")
    arguments = parser.parse_args()
    entries = [each for each in manifest.read(arguments.zoo) if each.architecture in arguments.only]
    figures, misses = tables(arguments.zoo, entries, not arguments.baselines, arguments.again)
    print(Setup.table(figures), *[Setup.table(misses)] * bool(misses), sep="\n\n")


if __name__ == "__main__":
    main()
