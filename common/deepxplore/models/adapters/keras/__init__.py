"""Keras 3 models, from memory or from files. Importing this package imports no framework."""
