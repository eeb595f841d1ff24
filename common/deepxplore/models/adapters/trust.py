"""The one refusal of what could run code from a model's files."""

from ...core.errors import InputError


def untrusted(risk: str) -> InputError:
    """`risk` is a sentence that names the file and what it holds."""
    return InputError(f"{risk}. If you trust it, pass --allow-code (allow_code=True in Python).")
