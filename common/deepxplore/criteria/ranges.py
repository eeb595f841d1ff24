"""DeepGauge's criteria on each neuron's training range (Ma et al., ASE 2018)."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, check_number
from .base import Criterion
from .profile import Profile

_MAX_CELLS = 2**31


@dataclass(eq=False)
class Profiled(Criterion):
    """A criterion whose neurons, and their granularity, are those of its profile."""

    profile: Profile = field(repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.profile, Profile):
            self.profile = Profile.load(self.profile)
        if self.granularity not in ("channel", self.profile.granularity):
            raise InputError(
                f"{self.profile.source} has a neuron per {self.profile.granularity}. Make one "
                f"with --granularity {self.granularity}."
            )
        self.granularity = self.profile.granularity

    def _reset(self, layers: Mapping[str, int]) -> None:
        # Keras numbers unnamed layers anew in each process, so only their sizes must match.
        if list(layers.values()) != list(self.profile.layers.values()):
            raise InputError(
                f"{self.profile.source} has other layers than this model. Make a new one with "
                "`deepxplore profile`."
            )
        if sum(layers.values()) * self.cells > _MAX_CELLS:
            raise InputError(f"That is over the limit of {_MAX_CELLS:,} sections. Lower k.")
        super()._reset(layers)

    def merge(self, other: Criterion) -> None:
        high = self.profile.high
        if isinstance(other, Profiled) and not np.array_equal(other.profile.high, high):
            raise InputError("Coverage merges only if it was measured against the same profile.")
        super().merge(other)


@dataclass(eq=False)
class KMNC(Profiled):
    """k-multisection coverage: the parts hit, of each training range cut into `k`.

    A part holds its lower end, and the last one also the maximum. A neuron that was constant in
    training has one part that can be hit.
    """

    k: int = 1000
    name = "kmnc"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("k", self.k, least=1)

    @property
    def cells(self) -> int:
        return self.k

    @property
    def rule(self) -> str:
        return f"sections hit, of each neuron's training range cut into {self.k:,}"

    def _sections(self, values: Array) -> tuple[Array, Array]:
        low, high = self.profile.low, self.profile.high
        rows, neurons = np.nonzero((values >= low) & (values <= high))
        width = np.where(high > low, high - low, 1)
        share = (values[rows, neurons] - low[neurons]) / width[neurons]
        return neurons, np.minimum((share * self.k).astype(int), self.k - 1)

    def hits(self, values: Array) -> Array:
        hit = np.zeros((values.shape[1], self.k), bool)
        hit[self._sections(values)] = True
        return hit

    def update(self, values: Array) -> None:
        self.covered[self._sections(values)] = True

    def goals(self) -> Array:
        low, high = self.profile.low[:, None], self.profile.high[:, None]
        return low + (high - low) * (np.arange(self.k) + 0.5) / self.k


@dataclass(eq=False)
class _Beyond(Profiled):
    margin: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("margin", self.margin)

    @property
    def lower(self) -> Array:
        return self.profile.low - self.margin * self.profile.deviation

    @property
    def upper(self) -> Array:
        return self.profile.high + self.margin * self.profile.deviation

    @property
    def _widened(self) -> str:
        return f" by more than {self.margin:g} standard deviations" if self.margin else ""


@dataclass(eq=False)
class SNAC(_Beyond):
    """Strong neuron activation coverage: neurons seen strictly above their training maximum.

    Attributes:
        margin: Widens the bound by this many of the neuron's training standard deviations.
    """

    name = "snac"

    @property
    def rule(self) -> str:
        return f"neurons that some input drives above their training maximum{self._widened}"

    def hits(self, values: Array) -> Array:
        return np.fmax.reduce(values, axis=0) > self.upper

    def goals(self) -> Array:
        return np.array(np.inf)


@dataclass(eq=False)
class NBC(_Beyond):
    """Neuron boundary coverage: like `SNAC`, for both ends of the training range."""

    name = "nbc"
    cells = 2

    @property
    def rule(self) -> str:
        return f"ends of the neurons' training ranges that some input passes{self._widened}"

    def hits(self, values: Array) -> Array:
        below = np.fmin.reduce(values, axis=0) < self.lower
        above = np.fmax.reduce(values, axis=0) > self.upper
        return np.column_stack([below, above])

    def goals(self) -> Array:
        return np.array([-np.inf, np.inf])
