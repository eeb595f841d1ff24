"""Programs of `torch.export`. Importing this package imports no framework."""
