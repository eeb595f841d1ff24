"""The three public tables, raw and as the ADF paper (Zhang et al., ICSE 2020) codes them."""

import gzip
from typing import Any

from deepxplore.toolkit.dataset import data_root
from deepxplore.toolkit.public_tables import PUBLIC_TABLES, fetch_table, read_public_table


def public_table(name: str) -> Any:
    """From a gzipped copy of the publisher's file in the data folder, or else fetched."""
    import pandas

    table, folder = PUBLIC_TABLES[name], data_root() / "fairness"
    copy = folder / f"{table.member or table.path.rpartition('/')[2]}.gz"
    if copy.exists():
        return read_public_table(name, gzip.decompress(copy.read_bytes()))
    return pandas.read_csv(fetch_table(name, folder))


def coded(name: str) -> tuple[Any, Any]:
    """Rows of small whole numbers, and their labels as 0 and 1."""
    table = public_table(name)
    if name == "adult":
        table = table.drop(columns="education-num")
        steps = {"age": 10, "fnlwgt": 20_000, "capital-gain": 1000, "capital-loss": 100}
    elif name == "bank":
        table[["pdays", "previous"]] = table[["pdays", "previous"]] > 0
        table["balance"] = table["balance"].clip(-1000, 8999)
        table["duration"] = table["duration"].clip(upper=999)
        steps = {"age": 10, "balance": 50, "duration": 10}
    else:
        table = table.groupby("credit").head(300).rename(columns={"personal_status": "sex"})
        table["sex"] = table["sex"] != "A92"
        steps = {"age": 10, "amount": 100}
    for column in table:
        is_text = table[column].dtype.kind not in "ib"
        values = table[column].factorize(sort=True)[0] if is_text else table[column].astype(int)
        table[column] = values // steps.get(column, 1)
    labels = table.iloc[:, -1]
    return table.iloc[:, :-1].reset_index(drop=True), (labels - labels.min()).to_numpy()
