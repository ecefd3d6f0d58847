"""A saved model's description: with the weights beside it, all that prediction needs."""

from collections.abc import Iterable
from math import inf
from typing import Annotated, Any, Literal

from pydantic import Field

from twostream.config import Config
from twostream.datasets.sample import Sample, Subset
from twostream.errors import InputError
from twostream.events.config import ClassTraits, EventsConfig
from twostream.flow.config import FlowConfig
from twostream.models.config import ModelConfig
from twostream.sampling.config import ViewsConfig
from twostream.storage import Location
from twostream.store.layers import FlowIdentity
from twostream.video.config import FrameConfig

FORMAT = 2
CARD_FILE, WEIGHTS_FILE = "model.json", "model.safetensors"
REFERENCES_FILE = "references.safetensors"
Precision = Literal["auto", "float32", "mixed"]
_FrozenFile = Annotated[str, Field(pattern=r"^frozen-\w+\.safetensors$")]


class ModelCard(Config):
    format: int = FORMAT
    classes: tuple[str, ...]
    model: ModelConfig
    frames: FrameConfig
    fps: float | None = None  # the rate that it was trained at; None takes videos frame by frame
    flow: FlowConfig | None  # Its `weights`, if any, name a file in the model's folder.
    flow_identity: FlowIdentity | None
    flow_step: int = 1
    views: ViewsConfig
    precision: Precision = "float32"  # that of the cached features, if its heads learned from some
    thresholds: dict[str, tuple[float, ...]] = Field(default_factory=dict)  # by stream, by class
    unknown_beyond: float | None = Field(None, gt=0)  # a distance to those in REFERENCES_FILE
    frozen: dict[str, _FrozenFile] = Field(default_factory=dict)  # backbones' files, by stream
    events: EventsConfig | None = None  # set if it finds events instead of classifying
    traits: tuple[ClassTraits, ...] = ()  # then of each class
    folds: int = 0  # and how many temporal networks each stream averages
    trained_groups: tuple[str, ...]
    trained_contents: tuple[str, ...] = ()
    # Of recordings that were split in time: the content, the start, and the end if there is one.
    trained_stretches: tuple[tuple[str, float, float | None], ...] = ()

    def flow_config(self, folder: Location) -> FlowConfig | None:
        if self.flow and self.flow.weights:
            return self.flow.model_copy(update={"weights": str(folder / self.flow.weights)})
        return self.flow

    def groups_seen(self, classes: Iterable[str]) -> set[str]:
        """The names of its groups say nothing of a dataset that shares none of its classes."""
        return set(self.trained_groups) if set(classes) & set(self.classes) else set()

    def seen(self, samples: Iterable[Sample], classes: Iterable[str]) -> list[Sample]:
        """Those whose files or groups it trained on, whatever the files are called now."""
        contents, groups = set(self.trained_contents), self.groups_seen(classes)

        def meets_a_stretch(sample: Sample) -> bool:
            return any(
                content == sample.content
                and start < (sample.end or inf)
                and sample.start < (end or inf)
                for content, start, end in self.trained_stretches
            )

        return [
            s for s in samples if s.content in contents or s.group in groups or meets_a_stretch(s)
        ]

    def refuse_seen(
        self, samples: Iterable[Sample], classes: Iterable[str], subset: Subset = "test"
    ) -> None:
        if seen := sorted({sample.group for sample in self.seen(samples, classes)}):
            raise InputError(
                f"The saved model was trained on {len(seen)} of this split's {subset} groups, "
                f"such as {seen[0]!r}; use the split that it was trained for."
            )

    def refuse_foreign_code(self, how_to_allow: str) -> None:
        if paths := self.model.import_paths:
            raise InputError(
                f"Loading this model imports and runs {' and '.join(paths)}; "
                f"if you trust that code, {how_to_allow}."
            )


def read_card(folder: Location) -> ModelCard:
    if not (folder / CARD_FILE).is_file():
        raise InputError(f"There is no saved model at {folder}: it has no {CARD_FILE}.")
    try:
        about = (folder / CARD_FILE).read_json()
        if (found := about["format"]) <= FORMAT:
            return ModelCard(**(_from_format_1(about) if found == 1 else about))
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder / CARD_FILE} is damaged, or is not a twostream model's."
        ) from None
    raise InputError(
        f"The model at {folder} has format {found}, but this version of twostream reads only "
        f"up to format {FORMAT}; upgrade twostream."
    )


def _from_format_1(about: dict[str, Any]) -> dict[str, Any]:
    """Its fields each led to the next frame whatever the stride, and it kept every token."""
    model, every_token = about["model"], {"tokens": 10**6}
    flow = model["flow"] and model["flow"] | every_token | {"gap": 1}
    return about | {"model": model | {"rgb": model["rgb"] | every_token, "flow": flow}}
