"""The settings that decide which frames a video has, and their size."""

from pydantic import Field

from twostream.config import Config


class FrameConfig(Config):
    short_side: int | None = Field(default=256, ge=8, le=4320)
    """Frames are resized, up or down, to this many pixels. None keeps their size."""

    fps: float | None = Field(default=None, ge=0.001, le=1000)
    """Frames are dropped or repeated, by timestamp, to reach this rate. None keeps them all."""
