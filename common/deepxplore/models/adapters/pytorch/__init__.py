"""PyTorch models. Importing this package imports no framework."""
