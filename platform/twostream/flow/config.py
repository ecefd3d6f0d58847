"""Which flow method to run, and where."""

import hashlib
from typing import Literal, Self

from pydantic import model_validator

from twostream.config import Config
from twostream.errors import InputError
from twostream.storage import locate

Method = Literal[
    "tvl1", "tvl1-fast", "tvl1-fine", "tvl1-classic", "farneback", "dis", "brox", "block", "raft"
]
Device = Literal["auto", "cpu", "cuda"]

# Raise a method's version whenever its fields change, so that stored ones are not reused.
_VERSIONS: dict[Method, int] = {
    "tvl1": 2,
    "tvl1-fast": 1,
    "tvl1-fine": 2,
    "tvl1-classic": 2,
    "farneback": 1,
    "dis": 1,
    "brox": 1,
    "block": 1,
    "raft": 1,
}
_GPU_METHODS = ("tvl1", "tvl1-fast", "tvl1-fine", "tvl1-classic", "raft")


class FlowConfig(Config):
    method: Method = "tvl1"
    device: Device = "auto"
    weights: str | None = None  # raft's file, a path or s3://; unset, torchvision downloads its own

    @model_validator(mode="after")
    def _refuse_what_the_method_cannot_use(self) -> Self:
        if self.weights is not None and self.method != "raft":
            raise InputError(f"flow.weights is for the method raft, not for {self.method}.")
        if self.device == "cuda" and self.method not in _GPU_METHODS:
            raise InputError(f"{self.method} runs only on the CPU, so flow.device cannot be cuda.")
        return self

    @property
    def uses_gpu(self) -> bool:
        """Whether a GPU is put to work if there is one."""
        return self.device != "cpu" and self.method in _GPU_METHODS

    def identity(self) -> dict[str, str | int]:
        """Everything that determines the fields. The device does not."""
        identity: dict[str, str | int] = {"method": self.method, "version": _VERSIONS[self.method]}
        if (weights := self.read_weights()) is not None:
            identity["weights"] = hashlib.sha256(weights).hexdigest()[:16]
        return identity

    def read_weights(self) -> bytes | None:
        if self.weights is None:
            return None
        file = locate(self.weights)
        if not file.is_file():
            raise InputError(f"flow.weights names {self.weights}, which is not a file.")
        return file.read_bytes()
