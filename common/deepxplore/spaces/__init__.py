"""Input spaces: what a valid input is, and how it is saved, measured and shown."""

from .array import ArrayForm
from .base import Space
from .form import Form
from .image import ImageForm
from .photo import PhotoForm
from .several import SeveralForm
from .table import SparseForm, TableForm
from .text import TextForm

SPACES: dict[str, type[Form]] = {
    "image": ImageForm,
    "array": ArrayForm,
    "table": TableForm,
    "sparse": SparseForm,
    "parts": SeveralForm,
    "text": TextForm,
    "photo": PhotoForm,
}
"""By `Space.kind`, which runs record."""
