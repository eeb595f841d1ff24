"""The run folder: writing it, reading it and checking it."""
