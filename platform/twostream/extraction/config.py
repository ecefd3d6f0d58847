from pydantic import Field

from twostream.config import Config
from twostream.flow.config import FlowConfig


class StoredFlowConfig(FlowConfig):
    """Imported flow is a layer of its own. Its `method` stands in for it when a model predicts."""

    imported: bool = False
    step: int | None = Field(None, ge=1, le=256)  # frames a stored field; unset, as the model needs

    def identity(self) -> dict[str, str | int]:
        return super().identity() | ({"imported": True} if self.imported else {})


class ExtractConfig(Config):
    """How extraction runs. Nothing here changes what is stored."""

    cpus_per_gpu: int = Field(8, ge=1)  # they decode and encode while the GPU computes flow
    stall_seconds: float = Field(120, gt=0)  # a decoder that gives no frame for this long is hung
