"""The strength of a condition, in words."""

from collections.abc import Mapping

from ..runs.run import Run


def amount_text(amount: float, unit: str) -> str:
    if unit == "quality":
        return f"quality {amount:g}"
    if abs(amount) == 1 and unit in ("stops", "pixels", "degrees", "levels", "words"):
        unit = unit.removesuffix("s")
    return f"{amount:.3g}{'' if unit.startswith('%') else ' '}{unit}".strip()


def transform_text(run: Run, transform: Mapping[str, float]) -> str:
    units = {side["parameter"]: side["unit"] for side in run.domain.get("grid", ())}
    return " and ".join(
        f"{n} {amount_text(amount, units.get(n, ''))}" for n, amount in transform.items()
    )
