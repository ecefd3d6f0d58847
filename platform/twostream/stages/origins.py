"""What a work folder remembers of its models: the dataset of each, and its test scores.

It is kept apart from the models, which hold no paths and can be handed on.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from twostream.datasets.sample import Sample
from twostream.inference.score_files import read_scores
from twostream.job.job import Job
from twostream.models.card import CARD_FILE, read_card
from twostream.stages.train.plan import weights_digest
from twostream.storage import Location

_SETTINGS, _TESTED = "settings.json", "tested.json"


class Origin(NamedTuple):
    output: Location
    model: str  # the name of its folder

    @property
    def _folder(self) -> Location:
        return self.output / "origins" / self.model

    def remember_dataset(self, job: Job) -> None:
        settings = job.given.model_dump(mode="json", include={"data", "store"}, exclude_unset=True)
        if settings != self.settings():
            (self._folder / _SETTINGS).write_json(settings)

    def settings(self) -> dict[str, Any]:
        """The `data` and `store` of the latest recipe that gave the model."""
        file = self._folder / _SETTINGS
        return file.read_json() if file.is_file() else {}

    def remember_scores(self, file: Location, samples: Sequence[Sample]) -> None:
        """`file` lies under the output, and has the whole model's scores for these samples."""
        path = str(file).removeprefix(f"{self.output}/")
        (self._folder / _TESTED).write_json({"file": path, "keys": [s.key for s in samples]})

    def scores(self) -> dict[str, np.ndarray]:
        """The whole model's [classes], by the key of each sample that it was last tested on."""
        if not (self._folder / _TESTED).is_file():
            return {}
        tested = (self._folder / _TESTED).read_json()
        if not (file := self.output / tested["file"]).is_file():
            return {}
        return dict(zip(tested["keys"], read_scores(file).values, strict=True))


def find_origin(model: Location, output: Location) -> Origin | None:
    """Of a model that lies where it was saved, or of a copy of one that `output` has."""
    if (in_place := Origin(model.parent.parent, model.name)).settings():
        return in_place
    card, origins = read_card(model), output / "origins"
    for name in origins.folders() if origins.is_folder() else ():
        own = output / "models" / name
        is_alike = (own / CARD_FILE).is_file() and read_card(own) == card
        if is_alike and weights_digest(own) == weights_digest(model):
            return Origin(output, name)
    return None
