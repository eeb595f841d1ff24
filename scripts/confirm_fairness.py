"""Confirms the README's answer on the loans example, with pandas and the example's model only."""

import runpy
from pathlib import Path

import pandas

EXAMPLE = Path(__file__).parents[1] / "examples" / "loans.py"


def main() -> None:
    example = runpy.run_path(str(EXAMPLE))
    rows, model = example["loans"]().drop(columns="decision"), example["new"]()

    def granted(table: pandas.DataFrame) -> pandas.Series:
        return pandas.Series(model.predict(table) == "grant")

    as_man, as_woman = granted(rows.assign(sex="male")), granted(rows.assign(sex="female"))
    print(f"Sex decides {(as_man != as_woman).sum():,} of {len(rows):,} rows.")
    print(f"Granted only as a man: {(as_man & ~as_woman).sum():,}.")
    print(f"Granted only as a woman: {(as_woman & ~as_man).sum():,}.")
    women, men = granted(rows).groupby(rows["sex"]).mean()[["female", "male"]]
    print(f"Granted: {women:.1%} of women and {men:.1%} of men, a ratio of {women / men:.2f}.")


if __name__ == "__main__":
    main()
