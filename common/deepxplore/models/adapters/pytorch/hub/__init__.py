"""Models of timm and Transformers. Importing this package imports no framework."""
