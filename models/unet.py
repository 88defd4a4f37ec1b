"""The U-Net of Ronneberger et al. (2015), with padded convolutions and batch norm."""

from collections.abc import Sequence
from itertools import pairwise

import minigrad.functional as F
from minigrad import Variable, nn

__all__ = ["UNet"]


class Up(nn.Module):
    """Double the image, join it to the one of that size from the way down, and convolve."""

    def __init__(self, inputs: int, outputs: int, upsampling: str) -> None:
        super().__init__()
        self.double_size: nn.Module
        if upsampling == "conv_transpose":
            self.double_size = nn.ConvTranspose2d(inputs, outputs, 2, stride=2)
        else:
            resize = nn.Upsample(scale_factor=2, mode="bilinear")
            self.double_size = nn.Sequential(nn.Conv2d(inputs, outputs, 1), resize)
        self.convolutions = two_convolutions(2 * outputs, outputs)

    def forward(self, x: Variable, skipped: Variable) -> Variable:
        x = self.double_size(x)
        if x.shape != skipped.shape:  # pooling rounded an odd size up
            x = x[..., : skipped.shape[2], : skipped.shape[3]]
        # Joined channels-last, which is how both lie in memory and how the convolution reads.
        joined = F.cat([image.permute(0, 2, 3, 1) for image in (skipped, x)], dim=3)
        return self.convolutions(joined.permute(0, 3, 1, 2))


class UNet(nn.Module):
    """Images (N, in_channels, H, W) -> (N, out_channels, H, W), for any H and W.

    Level i has `widths[i]` channels and half the size of the level before it. `upsampling` is
    "conv_transpose" or "bilinear".
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        widths: Sequence[int] = (32, 64, 128),
        upsampling: str = "conv_transpose",
    ) -> None:
        super().__init__()
        if upsampling not in ("conv_transpose", "bilinear"):
            raise ValueError(
                f"UNet: upsampling must be 'conv_transpose' or 'bilinear', not {upsampling!r}"
            )
        if min(widths, default=0) < 1:
            raise ValueError(f"UNet: widths must be one or more positive numbers, not {widths}")
        self.stem = two_convolutions(in_channels, widths[0])
        self.down = nn.ModuleList(two_convolutions(*pair) for pair in pairwise(widths))
        self.up = nn.ModuleList(Up(*pair, upsampling) for pair in pairwise(reversed(widths)))
        self.head = nn.Conv2d(widths[0], out_channels, 1)

    def forward(self, images: Variable) -> Variable:
        x, skipped = self.stem(images), []
        for down in self.down:
            skipped.append(x)
            x = down(F.max_pool2d(x, 2, ceil_mode=True))
        for up in self.up:
            x = up(x, skipped.pop())
        return self.head(x)


def two_convolutions(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNormReLU2d(outputs),
        nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        nn.BatchNormReLU2d(outputs),
    )
