"""Where a search runs: on which device, and in how many processes."""

from dataclasses import dataclass

from ..core.devices import Device, check_device
from ..core.errors import InputError
from .session import check_reachable


@dataclass(frozen=True)
class Hardware:
    device: str | Device = "auto"
    workers: int | None = None
    ray_address: str | None = None

    def __post_init__(self) -> None:
        check_device(self.device)
        if self.workers is not None and (not isinstance(self.workers, int) or self.workers < 1):
            raise InputError(f"workers must be a whole number of at least 1, not {self.workers!r}.")

    @property
    def uses_ray(self) -> bool:
        return bool(self.workers or self.ray_address)

    @property
    def local_device(self) -> str | Device:
        """This process's device. With workers, it only checks the models and writes the run."""
        return "cpu" if self.uses_ray else self.device

    def check(self) -> None:
        """Refuse a missing cluster before any model is loaded."""
        if self.uses_ray:
            check_reachable(self.ray_address)
