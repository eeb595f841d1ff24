"""One module per experiment.

Each has a `TITLE`, the `DATASETS` it runs on, `measure(lab, dataset)`, which returns raw numbers,
and `show(numbers, section)`, which draws from those alone. With `BOTH_PROTOCOLS`, both are called
again for the authors' protocol. `WHY` explains the committed run.
"""

from importlib import import_module
from typing import Any

_NAMES = """table1 table2 table3 table5 table6 table7 table8 dead_neurons table9 table12 figure8
figure9 figure10 pollution maxplore deepgauge concolic fairness acting guidance coverage_term"""
EXPERIMENTS: dict[str, Any] = {name: import_module(f"{__name__}.{name}") for name in _NAMES.split()}
