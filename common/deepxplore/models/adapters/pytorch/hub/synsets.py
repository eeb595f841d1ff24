"""The WordNet ids by which ImageNet's folders are named."""

from .....core.errors import needs_extra


def imagenet_synsets() -> list[str]:
    with needs_extra("hub"):
        from timm.data import ImageNetInfo
    return list(ImageNetInfo("imagenet-1k").label_names())
