"""Layers that reorder channels, or trade them for pixels."""

import minigrad.functional as F
from minigrad.nn.modules.operation import Operation


class PixelShuffle(Operation):
    def __init__(self, upscale_factor: int) -> None:
        super().__init__(F.pixel_shuffle, upscale_factor=upscale_factor)


class PixelUnshuffle(Operation):
    def __init__(self, downscale_factor: int) -> None:
        super().__init__(F.pixel_unshuffle, downscale_factor=downscale_factor)


class ChannelShuffle(Operation):
    def __init__(self, groups: int) -> None:
        super().__init__(F.channel_shuffle, groups=groups)
