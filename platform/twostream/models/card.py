"""A saved model's description: with the weights beside it, all that prediction needs."""

from twostream.config import Config
from twostream.errors import InputError
from twostream.flow.config import FlowConfig
from twostream.models.config import ModelConfig
from twostream.sampling.config import ViewsConfig
from twostream.storage import Location
from twostream.store.layers import FlowIdentity
from twostream.video.config import FrameConfig

FORMAT = 1
CARD_FILE, WEIGHTS_FILE = "model.json", "model.safetensors"


class ModelCard(Config):
    format: int = FORMAT
    classes: tuple[str, ...]
    model: ModelConfig
    frames: FrameConfig
    flow: FlowConfig | None  # its `weights`, if any, name a file in the model's folder
    flow_identity: FlowIdentity | None
    views: ViewsConfig
    trained_groups: tuple[str, ...]

    def flow_config(self, folder: Location) -> FlowConfig | None:
        if self.flow and self.flow.weights:
            return self.flow.model_copy(update={"weights": str(folder / self.flow.weights)})
        return self.flow

    def refuse_trained_groups(self, groups: set[str]) -> None:
        if seen := sorted(groups.intersection(self.trained_groups)):
            raise InputError(
                f"The saved model was trained on {len(seen)} of this split's test groups, such as "
                f"{seen[0]!r}; use the split that it was trained for."
            )


def read_card(folder: Location) -> ModelCard:
    if not (folder / CARD_FILE).is_file():
        raise InputError(f"There is no saved model at {folder}: it has no {CARD_FILE}.")
    try:
        about = (folder / CARD_FILE).read_json()
        if (found := about["format"]) <= FORMAT:
            return ModelCard(**about)
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder / CARD_FILE} is damaged, or is not a twostream model's."
        ) from None
    raise InputError(
        f"The model at {folder} has format {found}, but this version of twostream reads only "
        f"up to format {FORMAT}; upgrade twostream."
    )
