"""Concolic testing (Sun et al., ASE 2018), with gradients ahead of the solver."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...constraints import L0, Chain, Constraint, Features, Linf
from ...core.arrays import Generator
from ...core.errors import InputError, check_number
from ...criteria import Criterion
from ...judging.claims import NewCoverage
from ...judging.gate import Gate
from ...judging.tracker import Tracker, start_criterion
from ...models.base import Model
from ...models.piecewise import PREACTIVATION
from ...spaces import Space
from ..base import Method, Stepper
from .stepper import Attempts
from .targets import targets_of
from .tools import TRIES

NORMS, USING = ("linf", "l0"), ("both", "gradient", "solver")
_USUAL_EPSILON = 0.3 * 255


@dataclass(frozen=True)
class Concolic(Method):
    """Makes tests that cover one piecewise-linear model's neurons, and proves others unreachable.

    Attributes:
        norm: What the constraint's epsilon limits: "linf", the change of each value, or "l0", how
            many values change. The second is searched pixel by pixel.
        using: Under "linf": "gradient", "solver", or "both", in that order.
        chains: Keep each test within epsilon of the test that it came from, not of its seed.
        solve_limit: The most seconds for one solve.
        iterations: The steps of a gradient ascent.
    """

    norm: str = "linf"
    using: str = "both"
    chains: bool = False
    solve_limit: float = 10.0
    iterations: int = field(default=20, kw_only=True)
    name = "concolic"
    shrinks = False
    claim = NewCoverage
    compares_models = False
    keeps_a_suite = True
    default_seeds = 1000
    granularity = PREACTIVATION

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("solve_limit", self.solve_limit, strict=True)
        if self.norm not in NORMS or self.using not in USING:
            raise InputError(
                f"norm must be {' or '.join(NORMS)}, and using one of {', '.join(USING)}."
            )
        if self.norm == "l0" and self.using != "both":
            raise InputError("--norm l0 has a search of its own. Leave out --using.")

    def select(self, count: int) -> list[int]:
        if count > 1:
            raise InputError(f"The concolic method tests one model. Give one, not {count}.")
        return list(range(count))

    def default_constraint(self, space: Space) -> Constraint:
        if self.norm == "l0":
            return L0()
        if space.has_columns:
            return Features()
        return Linf(epsilon=max(_USUAL_EPSILON * space.scale, space.grid))

    def fitted_constraint(self, constraint: Constraint) -> Constraint:
        wanted = (L0,) if self.norm == "l0" else (Linf,) if self.chains else (Linf, Features)
        if type(constraint) not in wanted:
            raise InputError(
                f"The concolic method cannot keep to the {constraint.name} constraint with these "
                f"settings. Use --constraint {wanted[0].name}, and seeds that are all numbers."
            )
        return Chain(constraint.epsilon).bind(constraint.space) if self.chains else constraint

    def check(self, models: Sequence[Model], criteria: Sequence[Criterion | None]) -> None:
        [model], [criterion] = models, criteria
        model.neurons.piecewise()  # A model that does not suit is refused first.
        if criterion is None or criterion.granularity != PREACTIVATION:
            raise InputError("The concolic method needs a criterion of granularity preactivation.")
        if not self.tools(targets_of(start_criterion(criterion, model)).flips):
            raise InputError(
                "Only the solver can hold signs, as ssc needs. Leave out --norm and --using."
            )

    def tools(self, flips: bool) -> list[str]:
        """The names of those to use, in order. Only the solver can flip signs."""
        names = ["gradient", "solver"] if self.using == "both" else [self.using]
        names = ["pixels"] if self.norm == "l0" else names
        return [name for name in names if name == "solver" or not flips]

    def searches_per_seed(
        self, models: Sequence[Model], criteria: Sequence[Criterion | None], seeds: int
    ) -> int:
        """An upper bound. The run ends when nothing is left to try."""
        assert criteria[0] is not None
        cells = start_criterion(criteria[0], models[0]).covered.size
        return max(2, -(-cells * TRIES * len(self.tools(False)) // seeds))

    def start(self, gate: Gate, tracker: Tracker, rng: Generator) -> Stepper[Any]:
        return Attempts(self, gate, tracker, rng)
