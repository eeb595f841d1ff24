"""The comparison of `datasets` on ImageNet, which takes a quarter of an hour on two cores."""

from .common import Row, Setup
from .datasets import compare


def run(setup: Setup) -> list[Row]:
    return compare("imagenet", setup.size(20), with_random=False)
