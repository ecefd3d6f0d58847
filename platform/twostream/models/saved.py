"""Saving and loading a whole model. Nothing is pickled."""

from collections.abc import Mapping
from typing import TypeVar

from safetensors import SafetensorError

from twostream.errors import InputError
from twostream.models.card import CARD_FILE, REFERENCES_FILE, WEIGHTS_FILE, ModelCard, read_card
from twostream.models.novelty import Familiar
from twostream.models.temporal import EventModel
from twostream.models.tensor_files import Weights, merge_weights, read_weights, write_weights
from twostream.models.two_stream import TwoStreamModel, blank_model
from twostream.storage import Location, locate

M = TypeVar("M", TwoStreamModel, EventModel)


def save_model(
    folder: Location,
    card: ModelCard,
    weights: Weights,
    frozen: Mapping[str, Location],
    familiar: Familiar | None = None,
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
    if familiar:
        write_weights(folder / REFERENCES_FILE, {"references": familiar.references.half()})
        card = card.model_copy(update={"unknown_beyond": familiar.threshold})
    # The card comes last, since it says that the model is whole.
    (folder / CARD_FILE).write_json(card.model_copy(update={"frozen": names}))


def read_model_weights(folder: Location) -> Weights:
    frozen = read_card(folder).frozen
    files = [(f"streams.{stream}.backbone.", folder / name) for stream, name in frozen.items()]
    try:
        return merge_weights([("", folder / WEIGHTS_FILE), *files])
    except (FileNotFoundError, SafetensorError):
        raise _damaged(folder) from None


def read_familiar(folder: Location, card: ModelCard, width: int) -> Familiar | None:
    """None for a model that was saved without training features. `width` is that of its streams."""
    if card.unknown_beyond is None:
        return None
    try:
        references = read_weights(folder / REFERENCES_FILE)["references"]
    except (FileNotFoundError, SafetensorError, KeyError):
        raise _damaged(folder) from None
    if references.shape[1:] != (width,):
        raise _damaged(folder)
    return Familiar(references.float(), card.unknown_beyond)


def read_model(folder: Location, trust_code: bool = False) -> tuple[TwoStreamModel, ModelCard]:
    card = _trusted_card(folder, trust_code)
    if card.events:
        raise InputError(f"The model at {folder} finds events; use it with `twostream detect`.")
    return _filled(blank_model(card.model, len(card.classes), initialise=False), folder), card


def read_event_model(folder: Location, trust_code: bool = False) -> tuple[EventModel, ModelCard]:
    card = _trusted_card(folder, trust_code)
    if not card.events:
        raise InputError(
            f"The model at {folder} classifies clips; use it with `twostream predict`."
        )
    return _filled(EventModel(card.model, card.events, card.folds, len(card.classes)), folder), card


def _trusted_card(folder: Location, trust_code: bool) -> ModelCard:
    card = read_card(folder)
    if not trust_code:
        card.refuse_foreign_code("pass --trust-code, or trust_code=True in Python")
    return card


def _filled(model: M, folder: Location) -> M:
    try:
        model.load_state_dict(read_model_weights(folder))
    except RuntimeError:
        raise _damaged(folder) from None
    return model.eval()


def _damaged(folder: Location) -> InputError:
    return InputError(f"A weights file in {folder} is missing, damaged or another model's.")
