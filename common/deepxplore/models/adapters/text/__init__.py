"""Models that take text. Importing this package imports no framework."""
