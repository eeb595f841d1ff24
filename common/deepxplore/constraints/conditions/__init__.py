"""Realistic conditions: transforms with a few bounded parameters, which a finding records."""

from .camera import SINGLE_CONDITIONS, Camera
from .transform import Transform
