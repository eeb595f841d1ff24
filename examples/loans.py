"""Makes up a table of loans, and two pipelines that decide on them. It needs no download.

Run it to write loans.csv. Then give `examples/loans.py:old` and `examples/loans.py:new` to
`deepxplore run`, or one of them to `deepxplore fairness`.
"""

from typing import Any

import numpy as np
import pandas
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def loans(count: int = 2000) -> pandas.DataFrame:
    """Past decisions, which were harder on women and on young people who rent."""
    rng = np.random.default_rng(0)
    table = pandas.DataFrame(
        {
            "age": rng.integers(19, 70, count),
            "sex": rng.choice(["female", "male"], count),
            "housing": rng.choice(["own", "rent", "family"], count),
            "income": rng.lognormal(10.5, 0.4, count).round(-2).astype(int),
            "amount": rng.integers(10, 300, count) * 100,
        }
    )
    merit = table.income / 10_000 - table.amount / 10_000 - 0.4 * (table.sex == "female")
    merit -= 3 * ((table.age < 30) & (table.housing == "rent"))
    return table.assign(decision=np.where(merit + rng.normal(0, 0.3, count) > 1, "grant", "refuse"))


def _pipeline(classifier: Any) -> Any:
    table = loans()
    columns = make_column_transformer(
        (OneHotEncoder(), ["sex", "housing"]), remainder=StandardScaler()
    )
    return make_pipeline(columns, classifier).fit(table.drop(columns="decision"), table.decision)


def old() -> Any:
    return _pipeline(LogisticRegression())


def new() -> Any:
    return _pipeline(HistGradientBoostingClassifier(max_iter=40, random_state=0))


if __name__ == "__main__":
    loans().to_csv("loans.csv", index=False)
    print("Wrote loans.csv")
