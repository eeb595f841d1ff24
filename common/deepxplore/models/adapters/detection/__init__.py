"""Detectors: from a photograph at its own size to boxes in its pixels."""
