"""`deepxplore fetch` and `deepxplore train`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..runs import layout
from ..toolkit.dataset import Dataset, data_root, load_dataset
from ..toolkit.public_tables import PUBLIC_TABLES, fetch_table
from . import parsing


def add_to(commands: Any) -> None:
    fetch = commands.add_parser("fetch")
    fetch.add_argument(
        "name",
        metavar="NAME",
        help=f"a data set such as mnist, or a table: {', '.join(PUBLIC_TABLES)}",
    )
    text = "get the weights that the paper's authors published instead, for mnist or pdf"
    fetch.add_argument("--authors-weights", action="store_true", help=text)
    fetch.set_defaults(handler=_fetch)

    train = commands.add_parser("train")
    add = train.add_argument
    add("name", metavar="NAME", help="a data set, such as mnist")
    add("--data", metavar="PATH", help="the data (default: where fetch puts it)")
    add("--out", metavar="DIR", help="a new folder for the weights (default: trained/NAME)")
    add("--epochs", type=parsing.count, metavar="N", help="default: as for the shipped weights")
    add("--seed", type=parsing.index, default=0, metavar="N", help="the random seed (default: 0)")
    train.set_defaults(handler=_train)


def _fetch(arguments: Namespace) -> int:
    if (name := arguments.name.lower()) in PUBLIC_TABLES:
        if arguments.authors_weights:
            raise InputError(
                f"{name} is a table, which has no models. Leave out --authors-weights."
            )
        print(f"The table is {fetch_table(name, data_root() / 'fairness')}")
        return 0
    dataset = load_dataset(arguments.name)
    if arguments.authors_weights:
        print(f"Use the authors' models with --weights {dataset.fetch_authors_weights()}")
        return 0
    dataset.fetch(dataset.data_folder)
    print(f"The {dataset.name} data is in {dataset.data_folder}")
    return 0


def _train(arguments: Namespace) -> int:
    dataset = load_dataset(arguments.name)
    data, out = dataset.find_data(arguments.data), Path(arguments.out or f"trained/{dataset.name}")
    if type(dataset).train is Dataset.train:
        dataset.train(Path(), out, 0, None)
    if data is None:
        raise InputError(
            f"{dataset.data_folder} holds no data to train on. Run `deepxplore fetch "
            f"{dataset.name}`, or give --data."
        )
    if part := dataset.missing_part(data):
        raise InputError(part)
    layout.check_new_folder(out)
    layout.make_folder(out)
    measured = dataset.train(data, out, arguments.seed, arguments.epochs)
    layout.write_json(out / "metrics.json", measured, indent=2)
    print(json.dumps(measured, indent=2))
    print(f"Use these models with --weights {out}")
    return 0
