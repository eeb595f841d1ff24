from .api.check import Check, check
from .api.explore import explore
from .api.fairness import Fairness, fairness
from .api.repair import Repair, repair
from .api.replay import Replay, replay
from .api.retraining import retrain
from .api.run import Run
from .constraints import (
    L0,
    Additions,
    Blackout,
    Camera,
    Constraint,
    Features,
    Lighting,
    Linf,
    Occlusion,
    PerInput,
    Records,
    Rule,
    Transform,
    Typing,
)
from .core.arrays import Array
from .core.errors import InputError
from .criteria import (
    KMNC,
    NBC,
    SNAC,
    TKNC,
    TKNP,
    Coverage,
    Criterion,
    NeuronCoverage,
    Profile,
    SignSign,
)
from .methods import (
    Concolic,
    DeepXplore,
    Fuzz,
    Guided,
    MultiTopkMaXplore,
    OneMaXplore,
    Random,
    Released,
    Symbolic,
    TopkMaXplore,
)
from .models.base import Model
from .models.objective import Objective
from .models.preprocessing import Preprocessing
from .oracles import (
    Cosine,
    Detection,
    Labels,
    MultiLabel,
    NonFinite,
    Oracle,
    PerOutput,
    Segmentation,
    Steering,
    Tolerance,
)
from .readers.seeds import Seeds
from .resolve.measure import coverage, profile
from .resolve.seeds import load_seeds
from .resolve.standalone import load_model
from .runs.run import Finding
from .spaces import Space
from .toolkit.dataset import Dataset, Defaults, load_dataset

__version__: str

__all__ = [
    "KMNC",
    "L0",
    "NBC",
    "SNAC",
    "TKNC",
    "TKNP",
    "Additions",
    "Array",
    "Blackout",
    "Camera",
    "Check",
    "Concolic",
    "Constraint",
    "Cosine",
    "Coverage",
    "Criterion",
    "Dataset",
    "DeepXplore",
    "Defaults",
    "Detection",
    "Fairness",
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
    "PerInput",
    "PerOutput",
    "Preprocessing",
    "Profile",
    "Random",
    "Records",
    "Released",
    "Repair",
    "Replay",
    "Rule",
    "Run",
    "Seeds",
    "Segmentation",
    "SignSign",
    "Space",
    "Steering",
    "Symbolic",
    "Tolerance",
    "TopkMaXplore",
    "Transform",
    "Typing",
    "__version__",
    "check",
    "coverage",
    "explore",
    "fairness",
    "load_dataset",
    "load_model",
    "load_seeds",
    "profile",
    "repair",
    "replay",
    "retrain",
]
