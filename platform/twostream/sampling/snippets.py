"""A stream's input: stacks of cropped frames or fields, as bytes until they reach the device."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from twostream.sampling.clip import Clip
from twostream.sampling.config import FlowInput, FrameInput
from twostream.sampling.motion import stack_fields
from twostream.sampling.views import View
from twostream.store.codec import ZERO_LEVEL

_MAX_LINEAR_SHRINK = 2.5  # beyond this, bilinear resizing skips pixels


class Snippets(NamedTuple):
    """B videos x K views x T frames or fields x C channels. A value is level * gain + offset."""

    levels: Tensor  # uint8 [B,K,T,C,S,S]
    gain: Tensor  # [B,K,T,C]
    offset: Tensor  # [B,K,T,C]

    @classmethod
    def empty(cls, snippet: FrameInput, videos: int, views: int) -> "Snippets":
        shape = (videos, views, snippet.length, 2 if isinstance(snippet, FlowInput) else 3)
        # numpy asks for huge pages. With small ones, page faults take longer than filling them.
        levels = np.empty((*shape, snippet.size, snippet.size), np.uint8)
        return cls(torch.from_numpy(levels), torch.empty(shape), torch.empty(shape))

    def values(self, device: torch.device | str = "cpu") -> Tensor:
        """float32 [B,K,T,C,S,S]: RGB from 0 to 1, or flow in stored pixels a frame."""
        levels, gain, offset = (each.to(device, non_blocking=True) for each in self)
        return levels.float().mul_(gain[..., None, None]).add_(offset[..., None, None])

    def fill(self, video: int, clip: Clip, snippet: FrameInput, views: Sequence[View]) -> None:
        """Write one video's views in place."""
        levels, gain, offset = (each[video].numpy() for each in self)
        in_time = sorted(range(len(views)), key=lambda k: views[k].moment)
        for before, k in zip([None, *in_time], in_time, strict=False):
            view = views[k]
            if before is not None and views[before] == view._replace(flip=not view.flip):
                _mirror(levels[before], levels[k])
                gain[k], offset[k] = gain[before], offset[before]
                flipped = True
            else:
                _crop_stack(clip, snippet, view, levels[k], gain[k], offset[k])
                if flipped := view.flip:
                    _mirror(levels[k], levels[k])
            if flipped and isinstance(snippet, FlowInput):  # in a mirror, right is left
                gain[k, :, 0] *= -1
                offset[k, :, 0] *= -1


def read_snippets(
    clip: Clip, inputs: Mapping[str, FrameInput], views: Sequence[View]
) -> dict[str, Snippets]:
    """Every stream's input for one video, as a batch of one."""
    batch = {name: Snippets.empty(snippet, 1, len(views)) for name, snippet in inputs.items()}
    for name, snippets in batch.items():
        snippets.fill(0, clip, inputs[name], views)
    return batch


def values(batch: Mapping[str, Snippets], device: torch.device | str) -> dict[str, Tensor]:
    return {name: snippets.values(device) for name, snippets in batch.items()}


def _crop_stack(
    clip: Clip,
    snippet: FrameInput,
    view: View,
    levels: np.ndarray,  # [T,C,S,S]
    gain: np.ndarray,  # [T,C]
    offset: np.ndarray,  # [T,C]
) -> None:
    if not isinstance(snippet, FlowInput):
        for t, frame in enumerate(clip.frames(clip.timing.frames(snippet, view.moment))):
            resized = _resize(frame[view.crop.slices(*frame.shape[:2])], snippet.size)
            cv2.split(resized, list(levels[t]))
        gain[:], offset[:] = 1 / 255, 0
        return
    fields = stack_fields(clip, snippet, view.moment)
    window = view.crop.slices(*fields[0].levels.shape[1:])
    for t, field in enumerate(fields):
        for axis, plane in enumerate(field.levels):
            _resize(plane[window], snippet.size, levels[t, axis])
            zero = cv2.sumElems(plane)[0] / plane.size if snippet.subtract_mean else ZERO_LEVEL
            gain[t, axis] = field.pixels_per_level
            offset[t, axis] = -gain[t, axis] * np.float32(zero)


def _resize(image: np.ndarray, size: int, out: np.ndarray | None = None) -> np.ndarray:
    height, width = image.shape[:2]
    if height == width == size or min(height, width) > _MAX_LINEAR_SHRINK * size:
        return cv2.resize(image, (size, size), out, interpolation=cv2.INTER_AREA)
    # Bilinear, as `cv2.resize` would give it, in half the time.
    x, y = width / size, height / size
    source_of_pixel = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, source_of_pixel, (size, size), out, flags, cv2.BORDER_REPLICATE)


def _mirror(source: np.ndarray, out: np.ndarray) -> None:
    width = source.shape[-1]
    cv2.flip(source.reshape(-1, width), 1, out.reshape(-1, width))
