import torch
from torch.utils.data import DataLoader

import twostream
from small_tasks import squares_store


def test_a_store_feeds_a_plain_data_loader(tmp_path):
    store = squares_store(tmp_path)
    dataset = twostream.StoreDataset(tmp_path / "store", size=32, train=False, positions=2)
    (batch,) = DataLoader(dataset, batch_size=30, num_workers=1)
    assert (batch["rgb"].shape, batch["flow"].shape) == (
        (30, 2, 1, 3, 32, 32),
        (30, 2, 10, 2, 32, 32),
    )
    assert list(batch["video"]) == store.ids
    assert batch["label"].tolist() == [label for label in range(6) for _ in range(5)]
    x_skew = (
        batch["flow"][:, :, :, 0].pow(3).mean((1, 2, 3, 4))
    )  # the square moves, the rest hardly
    assert (x_skew[10:15] < 0).all() and (x_skew[20:25] > 0).all()  # left, right


def test_training_views_follow_torchs_seed(tmp_path):
    store = squares_store(tmp_path)
    dataset = twostream.StoreDataset(store, {store.ids[3]: 7}, size=16, fields=0, segments=3)
    items = [(torch.manual_seed(seed), dataset[0])[1] for seed in (0, 0, 1)]
    assert (items[0]["label"], items[0]["rgb"].shape, "flow" in items[0]) == (
        7,
        (3, 1, 3, 16, 16),
        False,
    )
    assert items[0]["rgb"].equal(items[1]["rgb"]) and not items[0]["rgb"].equal(items[2]["rgb"])
