"""Connects to a Ray cluster, or starts one that stays on this machine."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

from ..core.errors import InputError, brief, needs_extra
from ..core.stopping import keeping_sigterm

_REMEDY = "Give the HOST:PORT that `ray start --head` printed, or auto."
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname and parts.port:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(f"{address!r} is no Ray address. {_REMEDY}")


def check_reachable(address: str | None) -> None:
    """Ray itself would retry for minutes."""
    with needs_extra("ray"):
        import ray  # noqa: F401
    if address not in (None, "auto"):
        try:
            socket.create_connection(_host_and_port(str(address)), timeout=10).close()
        except OSError as error:
            raise InputError(f"Nothing answers at {address} ({brief(error)}). {_REMEDY}") from error


@contextmanager
def kept_local() -> Iterator[None]:
    """Ray nodes that start inside this listen on loopback, and contact nothing outside.

    Ray's switches do not suffice. With the dashboard and usage statistics off, it still starts its
    API server, which asks the cloud-metadata addresses where it runs. And to find its own address,
    it opens a socket towards a public DNS server. A Ray without these names fails loudly here.
    """
    switches = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    # By default, any other program on the machine would starve the workers.
    switches["RAY_worker_niceness"] = os.environ.get("RAY_worker_niceness", "0")  # noqa: SIM112
    from unittest.mock import patch  # Slow to import.

    with (
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch.dict(os.environ, switches),
    ):
        yield


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Yields `ray`. A connection that the program already has is used, and left open."""
    import ray

    if ray.is_initialized():
        if address not in (None, "auto", ray.get_runtime_context().gcs_address):
            raise InputError("This program is already connected to Ray. Leave out ray_address.")
        yield ray
        return
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address is None:
        # Ray would ask Google's metadata address about a TPU.
        options.update(include_dashboard=False, resources={"TPU": 0})
    try:
        with keeping_sigterm(), ExitStack() as starting:
            if address is None or (address != "auto" and _host_and_port(address)[0] in _LOOPBACK):
                starting.enter_context(kept_local())
            try:
                ray.init(address or "local", **options)
            except Exception as error:
                remedy = _REMEDY if address else "Leave out --workers."
                raise InputError(
                    f"Ray cannot be used at {address or 'this machine'} ({brief(error)}). {remedy}"
                ) from error
        yield ray
    finally:
        ray.shutdown()
