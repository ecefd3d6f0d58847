"""Saving and loading a whole model. Nothing is pickled."""

from collections.abc import Mapping

from safetensors import SafetensorError

from twostream.errors import InputError
from twostream.models.card import CARD_FILE, WEIGHTS_FILE, ModelCard, read_card
from twostream.models.tensor_files import Weights, merge_weights, write_weights
from twostream.models.two_stream import TwoStreamModel, blank_model
from twostream.storage import Location, locate


def save_model(
    folder: Location, card: ModelCard, weights: Weights, frozen: Mapping[str, Location]
) -> None:
    """`frozen` has the file of each frozen backbone, by stream. On one disk it is only linked."""
    if card.flow and card.flow.weights:
        source = locate(card.flow.weights)
        name = f"flow-{source.name.removeprefix('flow-')}"
        (folder / name).write_bytes(source.read_bytes())
        card = card.model_copy(update={"flow": card.flow.model_copy(update={"weights": name})})
    names = {stream: f"frozen-{file.name}" for stream, file in frozen.items()}
    for name, file in dict(zip(names.values(), frozen.values(), strict=True)).items():
        (folder / name).copy_from(file)
    write_weights(folder / WEIGHTS_FILE, weights)
    # The card comes last, since it says that the model is whole.
    (folder / CARD_FILE).write_json(card.model_copy(update={"frozen": names}))


def read_model_weights(folder: Location) -> Weights:
    frozen = read_card(folder).frozen
    files = [(f"streams.{stream}.backbone.", folder / name) for stream, name in frozen.items()]
    try:
        return merge_weights([("", folder / WEIGHTS_FILE), *files])
    except (FileNotFoundError, SafetensorError):
        raise _damaged(folder) from None


def read_model(folder: Location, trust_code: bool = False) -> tuple[TwoStreamModel, ModelCard]:
    card = read_card(folder)
    if not trust_code:
        card.refuse_foreign_code("pass --trust-code, or trust_code=True in Python")
    model = blank_model(card.model, len(card.classes), initialise=False)
    try:
        model.load_state_dict(read_model_weights(folder))
    except RuntimeError:
        raise _damaged(folder) from None
    return model.eval(), card


def _damaged(folder: Location) -> InputError:
    return InputError(f"A weights file in {folder} is missing, damaged or another model's.")
