"""A store as a plain torch Dataset, for a training loop of your own."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from twostream.errors import InputError
from twostream.sampling.clip import stored_clip
from twostream.sampling.config import AugmentConfig, FlowInput, FrameInput, ViewsConfig, sources
from twostream.sampling.snippets import read_snippets
from twostream.sampling.timing import usual_rate
from twostream.sampling.views import fixed_views, random_views
from twostream.store.reader import Store, open_store


class StoreDataset(Dataset[dict[str, Any]]):
    """Items are dicts of `video`, `label`, `rgb` [K,T,3,S,S] from 0 to 1, and `flow` [K,T,2,S,S].

    `labels` maps the ids to use to their classes; without it, every video is used and its class is
    its top folder. For training, K is `segments` and the views come from torch's random generator.
    Otherwise K is `positions`, evenly spaced centre crops.
    Snippets are taken at the videos' commonest rate.
    """

    def __init__(
        self,
        store: Store | str | os.PathLike[str],
        labels: Mapping[str, int] | None = None,
        *,
        train: bool = True,
        size: int = 224,
        frames: int = 1,
        fields: int = 10,
        segments: int = 1,
        positions: int = 5,
        flip: bool = False,
        method: str | None = None,
    ) -> None:
        self.store = store if isinstance(store, Store) else open_store(store)
        if labels is None:
            folders = {video: video.partition("/")[0] for video in self.store.ids}
            number_of = {name: at for at, name in enumerate(sorted(set(folders.values())))}
            labels = {video: number_of[name] for video, name in folders.items()}
        if not labels:
            raise InputError(f"There are no videos to use in {self.store.root}.")
        self._items = list(labels.items())
        self._fps = usual_rate(self.store.fps(video) for video in labels)
        self._inputs = {"rgb": FrameInput(size=size, length=frames)} if frames else {}
        self._layers = {}
        if fields:
            self._inputs["flow"] = FlowInput(size=size, length=fields)
            self._layers = dict.fromkeys(
                sources(self._inputs["flow"]), self.store.flow_layer(method)
            )
        self._views = None if train else fixed_views(ViewsConfig(positions=positions))
        self._augment, self._segments = AugmentConfig(flip=flip), segments

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        video, label = self._items[index]
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        views = self._views or random_views(rng, self._augment, self._segments)
        clip = stored_clip(self.store.named(video), self._layers, self._fps)
        batch = read_snippets(clip, self._inputs, views)
        return {"video": video, "label": label} | {k: v.values()[0] for k, v in batch.items()}
