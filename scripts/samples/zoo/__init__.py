"""Converted copies of models, some sound and some with a planted fault, to measure `check` on."""
