"""DeepXplore: find realistic inputs on which neural networks disagree.

The names in `__all__`, and those of `deepxplore.toolkit`, are the public API. TensorFlow is
imported only when a model is loaded.
"""

from .arrays import Array
from .constraints import Additions, Blackout, Constraint, Features, Lighting, Linf, Occlusion, Rule
from .criteria import KMNC, NBC, SNAC, TKNC, TKNP, Coverage, Criterion, NeuronCoverage, Profile
from .dataset import Dataset, Defaults, load_dataset
from .environment import set_defaults as _set_defaults
from .errors import InputError
from .explore import explore
from .measure import coverage, profile
from .methods import DeepXplore, Fuzz, Guided, MultiTopkMaXplore, OneMaXplore, Random, TopkMaXplore
from .models.base import Model, Objective
from .models.loading import load_model
from .oracles import Labels, MultiLabel, NonFinite, Oracle, Steering, Tolerance
from .readers.sources import load_seeds
from .retraining import retrain
from .runs.replay import Replay, replay
from .runs.run import Finding, Run
from .seeds import Seeds
from .space import Space
from .version import VERSION as __version__

_set_defaults()

__all__ = [
    "KMNC",
    "NBC",
    "SNAC",
    "TKNC",
    "TKNP",
    "Additions",
    "Array",
    "Blackout",
    "Constraint",
    "Coverage",
    "Criterion",
    "Dataset",
    "DeepXplore",
    "Defaults",
    "Features",
    "Finding",
    "Fuzz",
    "Guided",
    "InputError",
    "Labels",
    "Lighting",
    "Linf",
    "Model",
    "MultiLabel",
    "MultiTopkMaXplore",
    "NeuronCoverage",
    "NonFinite",
    "Objective",
    "Occlusion",
    "OneMaXplore",
    "Oracle",
    "Profile",
    "Random",
    "Replay",
    "Rule",
    "Run",
    "Seeds",
    "Space",
    "Steering",
    "Tolerance",
    "TopkMaXplore",
    "__version__",
    "coverage",
    "explore",
    "load_dataset",
    "load_model",
    "load_seeds",
    "profile",
    "replay",
    "retrain",
]
