"""Readers of users' and publishers' files."""
