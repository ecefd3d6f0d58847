from pydantic import Field

from twostream.config import Config


class ExtractConfig(Config):
    """How extraction runs. Nothing here changes what is stored."""

    cpus_per_gpu: int = Field(8, ge=1)  # they decode and encode while the GPU computes flow
    stall_seconds: float = Field(120, gt=0)  # a decoder that gives no frame for this long is hung
