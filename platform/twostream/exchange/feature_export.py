"""A model's features for every video in a store, as Parquet."""

import logging

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from twostream.errors import InputError
from twostream.inference.predictor import Predictor
from twostream.inference.scoring import encode_clip
from twostream.sampling.clip import stored_clip
from twostream.storage import Location
from twostream.store.layers import Layer, Source, flow_layers
from twostream.store.reader import Store

log = logging.getLogger(__name__)

_ROW_GROUP_VIDEOS = 256


@torch.no_grad()
def export_features(predictor: Predictor, store: Store, file: Location) -> int:
    """A row a video: each stream's pooled features, averaged over the views, and probabilities."""
    model, layers = predictor.model, _layers_for(predictor, store)
    vectors = [(name, pa.list_(pa.float32())) for name in (*model.config.streams, "probabilities")]
    schema = pa.schema([("video", pa.string()), ("predicted", pa.string()), *vectors])

    def row(video: str) -> dict:
        clip = stored_clip(store.named(video), layers, predictor.card.fps)
        encoded = encode_clip(model, clip, predictor.views)
        *_, scores = model.decide(encoded).values()
        pooled = {name: encoded[name].pooled[0].mean(0).tolist() for name in model.config.streams}
        predicted = predictor.classes[int(scores.argmax())]
        return {
            "video": video,
            "predicted": predicted,
            "probabilities": predictor.objective.probabilities(scores[0]).tolist(),
            **pooled,
        }

    with file.writing() as path, pq.ParquetWriter(path, schema) as writer:
        for start in range(0, len(store.ids), _ROW_GROUP_VIDEOS):
            videos = store.ids[start : start + _ROW_GROUP_VIDEOS]
            writer.write_table(pa.Table.from_pylist([row(video) for video in videos], schema))
            log.info("export: %d of %d videos", start + len(videos), len(store.ids))
    return len(store.ids)


def _layers_for(predictor: Predictor, store: Store) -> dict[Source, Layer]:
    """The very layers that the model was trained on, and never merely similar ones."""
    card = predictor.card
    store.require_frames(card.frames)
    layers = flow_layers(card.flow_identity or {}, card.model.sources, card.flow_step)
    for layer in layers.values():
        if layer not in store.flow_layers:
            raise InputError(
                f"The store at {store.root} lacks the model's flow ({layer.name}); extract it "
                f"with flow.method={card.flow and card.flow.method} flow.step={card.flow_step}."
            )
    return layers
