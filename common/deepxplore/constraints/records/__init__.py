"""Rows of a table that could be real: values that the data has, in combinations that it allows."""

from .constraint import Records
