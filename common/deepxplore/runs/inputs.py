"""Forwards to `Space`, which saves one input and reads it back."""

from ..spaces import SPACES, Space
from ..spaces.image import png


class _Suffixes:
    def __getitem__(self, kind: str) -> str:
        return SPACES[kind].suffix


SUFFIXES, encode, decode = _Suffixes(), Space.encode, Space.decode
__all__ = ["SUFFIXES", "decode", "encode", "png"]
