"""A run as data: the `Request` that a user makes, and the `Spec` that it is resolved to."""

from .request import Request, flag
from .resolved import DatasetSpec, Settings, Setup, Spec, StoredRequest
