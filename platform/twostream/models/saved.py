"""Saving and loading a whole model. Nothing is pickled."""

from safetensors import SafetensorError

from twostream.errors import InputError
from twostream.models.card import CARD_FILE, WEIGHTS_FILE, ModelCard, read_card
from twostream.models.tensor_files import read_weights, write_weights
from twostream.models.two_stream import TwoStreamModel
from twostream.storage import Location, locate


def save_model(folder: Location, model: TwoStreamModel, card: ModelCard) -> None:
    if card.flow and card.flow.weights:
        source = locate(card.flow.weights)
        name = f"flow-{source.name.removeprefix('flow-')}"
        (folder / name).write_bytes(source.read_bytes())
        card = card.model_copy(update={"flow": card.flow.model_copy(update={"weights": name})})
    write_weights(folder / WEIGHTS_FILE, model.state_dict())
    (folder / CARD_FILE).write_json(card)  # last, since it says that the model is there


def read_model(folder: Location) -> tuple[TwoStreamModel, ModelCard]:
    card = read_card(folder)
    model = TwoStreamModel(card.model, len(card.classes))
    try:
        model.load_state_dict(read_weights(folder / WEIGHTS_FILE))
    except (FileNotFoundError, SafetensorError, RuntimeError):
        raise InputError(
            f"{folder / WEIGHTS_FILE} is missing, damaged or another model's."
        ) from None
    return model.eval(), card
