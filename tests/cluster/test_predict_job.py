"""Many unlabelled clips on S3, classified by a submitted job that loses a node."""

import re
from collections import Counter

import pyarrow.parquet as pq
import pytest

import twostream
from cluster.hosts import HEAD
from cluster.relay import Trap
from pipeline.projects import BOTH_STREAMS, COLOURS, RECIPE, sliding, write_clip
from untrained import save_untrained, upload

pytestmark = pytest.mark.cluster

CLIPS, KINDS = 2000, 37
CLIP = r"GET \S+/unlabelled/\d+"


def test_each_video_is_classified_once_though_a_node_is_lost(lab, tmp_path):
    colours = list(COLOURS.values())
    kinds = [
        write_clip(tmp_path / f"{n}.y4m", sliding(n, n % 3, frames=4), colours[n % 3])
        for n in range(KINDS)
    ]
    prefix, out = lab.bucket / "unlabelled", lab.bucket / "answers.parquet"
    names = upload(kinds, CLIPS, prefix)
    (prefix / "bad.mp4").write_bytes(b"no video")
    # The model is on the head's own disk, which the other host cannot see.
    folder = save_untrained(lab.hosts.folder / "host2/model", RECIPE, BOTH_STREAMS)
    model = twostream.load_model(folder)
    expected = [model.predict(kind)["top"][0] for kind in kinds]
    assert len({round(each["probability"], 4) for each in expected}) > KINDS / 2

    worker = lab.hosts.worker
    loss = Trap(f"{worker} {CLIP}", lab.hosts.lose, skip=300)
    lab.s3.traps.append(loss)
    # Or the first host to start might leave the other too little.
    lab.s3.gates[CLIP] = lambda: len(lab.s3.senders(CLIP)) == 2 and lab.s3.gates.clear()
    job = lab.hosts.submit("predict", lab.hosts.disk / "model", prefix, "--out", out, as_json=False)

    assert f"1 of {CLIPS + 1:,} videos are bad" in job.failure()
    assert loss.sprung.is_set() and lab.s3.senders(CLIP) == {HEAD, worker}
    with out.local_copy() as path:
        *rows, bad = pq.read_table(path).to_pylist()
    assert (bad["video"], bad["label"]) == (f"{prefix}/bad.mp4", None)
    assert [row["video"] for row in rows] == names
    for number, row in enumerate(rows):
        single = expected[number % KINDS]
        assert row["label"] == single["label"]
        assert row["probability"] == pytest.approx(single["probability"], abs=1e-5)
    reads = Counter(re.search(CLIP, line)[0] for line in lab.s3.matching(CLIP))
    assert reads.total() - len(reads) <= 2 * 64  # Only what the lost node had in hand is redone.
