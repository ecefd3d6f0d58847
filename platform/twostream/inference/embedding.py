"""One stream's features for many clips, with small ones passing through the network together."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor

from twostream.inference.scoring import embed_views
from twostream.models.stream import Encoder
from twostream.sampling.clip import Clip
from twostream.sampling.snippets import Snippets
from twostream.sampling.views import View

# A larger batch gains nothing on a CPU, whose caches it would outgrow.
_PIXELS_AT_ONCE = {"cpu": 2**19, "cuda": 160 * 224**2}
_MOST_SNIPPETS_AT_ONCE = 64


@torch.no_grad()
def embed_clips(
    encoder: Encoder,
    shown: Iterable[tuple[Clip, Sequence[View]]],
    views_each: int | None,
    with_tokens: bool = False,
) -> Iterator[tuple[Tensor, Tensor]]:
    """What `embed_views` gives for each clip. `views_each` is None if their numbers differ.

    Libraries choose their arithmetic by a batch's shape. So that a clip's features never depend on
    its neighbours, every batch has the same size, and the last is filled up with blanks.
    """
    snippet, device = encoder.config.input, encoder.intake.mean.device
    snippets = _PIXELS_AT_ONCE[device.type] // (snippet.length * snippet.size**2)
    if not views_each or (size := min(snippets, _MOST_SNIPPETS_AT_ONCE) // views_each) < 2:
        yield from (embed_views(encoder, clip, views, with_tokens) for clip, views in shown)
        return

    remaining = iter(shown)
    computing: Sequence[Tensor] = ()
    while True:
        batch, count = Snippets.empty(snippet, size, views_each), 0
        for count, (clip, views) in enumerate(islice(remaining, size), 1):
            batch.fill(count - 1, clip, snippet, views)
        # A GPU has worked on the batch before while this one was decoded.
        yield from zip(*(each.cpu() for each in computing), strict=True)
        if not count:
            return
        for each in batch:
            each[count:] = 0
        embedded = encoder.embed({encoder.name: batch.values(device)}, with_tokens)
        computing = [each[:count] for each in embedded]
