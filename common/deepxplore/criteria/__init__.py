"""Coverage criteria."""

from typing import Any

from .base import GRANULARITIES, Coverage, Criterion
from .neuron import NeuronCoverage
from .profile import Profile
from .ranges import KMNC, NBC, SNAC, Profiled
from .sign_sign import SignSign
from .top import TKNC, TKNP

CRITERIA: dict[str, Any] = {
    c.name: c for c in (NeuronCoverage, KMNC, NBC, SNAC, TKNC, TKNP, SignSign)
}
