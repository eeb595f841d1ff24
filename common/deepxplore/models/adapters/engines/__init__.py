"""Engines run programs on a framework's tensors. Adapters of one framework share its engine."""
