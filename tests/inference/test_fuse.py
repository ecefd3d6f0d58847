"""Score files are joined by video and class, never by position."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from twostream.inference.score_files import Scores, read_scores, write_scores
from twostream.storage import locate


@pytest.fixture
def ours(tmp_path):
    values = np.log([[0.6, 0.3, 0.1], [0.2, 0.5, 0.3]])
    write_scores(
        locate(tmp_path / "ours.parquet"),
        Scores(["a.avi", "b.avi"], ["x", "y", "z"], values, np.eye(3, dtype=bool)[[0, 2]]),
    )
    return tmp_path / "ours.parquet"


@pytest.mark.parametrize(
    "theirs",
    [
        "video,z,x,y\nb.avi,0.9,0.05,0.05\na.avi,0.2,0.4,0.4\n",
        "Dense trajectories\nx,y,z,video,\n0.4,0.4,0.2,a.avi,\n0.05,0.05,0.9,b.avi,\n",
        "\ufeffVideo; y; Label; z; x\r\n\r\n"
        "a.avi;0.4;x;0.2;0.4\r\nb.avi;0.05;z;0.9;0.05\r\n;;;;\r\n",
    ],
)
def test_rows_and_columns_may_come_in_any_order(twostream, ours, tmp_path, theirs):
    (tmp_path / "theirs.csv").write_text(theirs, newline="")
    options = ("--weights", 1, 3, "--combine", "probabilities", "--out", tmp_path / "fused.parquet")
    result = twostream("fuse", ours, tmp_path / "theirs.csv", *options, "--json").json
    fused = np.exp(pq.read_table(tmp_path / "fused.parquet").to_pandas().filter(like="score:"))
    np.testing.assert_allclose(fused, [[0.45, 0.375, 0.175], [0.0875, 0.1625, 0.75]])
    assert (result["sources"][0]["top1"], result["fused"]["top1"]) == (0.5, 1)


@pytest.mark.parametrize(
    ("theirs", "message"),
    [
        ("video,x,y,z\na.avi,1,2,3\n", "no scores for the video 'b.avi'"),
        ("video,x,y,z\na.avi,1,2,3\nb.avi,1,2,3\na.avi,1,2,3\n", "'a.avi' more than once"),
        (
            "video,x,y,z\na.avi,1,2,3\nb.avi,1,2,3\nc.avi,1,2,3\n",
            "'c.avi', which the first file lacks",
        ),
        ("video,x,y,w\na.avi,1,2,3\nb.avi,1,2,3\n", "no scores for the class 'z'"),
        ("video;x;y;z\na.avi;1,5;2;3\nb.avi;1;2;3\n", "'1,5'"),
        ("video,x,y,z\na.avi,1,2,inf\nb.avi,1,2,3\n", "'a.avi'"),
        ("video,label,x,y,z\na.avi,y,1,2,3\nb.avi,z,1,2,3\n", "'a.avi' different labels"),
    ],
)
def test_a_mismatch_is_an_error(twostream, ours, tmp_path, theirs, message):
    (tmp_path / "theirs.csv").write_text(theirs)
    ended = twostream("fuse", ours, tmp_path / "theirs.csv")
    assert ended.status == 2 and message in ended.stderr


def test_files_with_several_labels_a_video_are_fused_class_by_class(twostream, tmp_path):
    (tmp_path / "a.csv").write_text("video,label,x,y,z\na,x;y,0.9,0.3,0.4\nb,z,0.1,0.4,0.8\n")
    (tmp_path / "b.csv").write_text("video,x,y,z\na,0.7,0.9,0\nb,0.1,0.2,0.6\n")
    options = ("--combine", "probabilities", "--out", tmp_path / "fused.parquet", "--json")
    result = twostream("fuse", tmp_path / "a.csv", tmp_path / "b.csv", *options).json
    fused = read_scores(locate(tmp_path / "fused.parquet"))
    np.testing.assert_allclose(1 / (1 + np.exp(-fused.values)), [[0.8, 0.6, 0.2], [0.1, 0.3, 0.7]])
    assert fused.label_names() == ["x;y", "z"]
    assert [each["map"] for each in (result["sources"][0], result["fused"])] == [2.5 / 3, 1]


def test_the_index_column_of_pandas_needs_no_name(tmp_path):
    (tmp_path / "s.csv").write_text(",cat,dog\nv1,0.9,0.1\nv2,0.2,0.8\n")
    scores = read_scores(locate(tmp_path / "s.csv"))
    assert (scores.videos, scores.classes) == (["v1", "v2"], ["cat", "dog"])


def test_fitted_weights_find_the_useful_file_on_other_videos(twostream, tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    for subset in ("test", "val"):
        for name, signal in (("good", 2), ("noise", 0)):
            values = rng.normal(size=(300, 3)) + signal * np.eye(3)[labels]
            scores = Scores(
                [f"{subset}{at}" for at in range(300)],
                ["x", "y", "z"],
                values,
                np.eye(3, dtype=bool)[labels],
            )
            write_scores(locate(tmp_path / f"{subset}-{name}.parquet"), scores)
    test, val = (sorted(tmp_path.glob(f"{subset}-*")) for subset in ("test", "val"))
    assert twostream("fuse", *test, "--fit", *val, "--json").json["weights"][0] > 0.9
    assert "needs other videos" in twostream("fuse", *test, "--fit", *test).stderr


def test_novelty_is_kept_apart_from_a_class_of_that_name(tmp_path):
    values, novelty = np.array([[1.0, 2], [3, 4]]), np.array([0.5, 1.5])
    scores = Scores(["a", "b"], ["novelty", "other"], values, novelty=novelty)
    write_scores(locate(tmp_path / "s.parquet"), scores)
    (tmp_path / "s.csv").write_text("video,novelty,other\nb,3,4\na,1,2\n")

    ours, theirs = (read_scores(locate(tmp_path / name)) for name in ("s.parquet", "s.csv"))

    assert ours.classes == theirs.classes == ["novelty", "other"] and theirs.novelty is None
    assert ours.aligned_with(theirs, "ours").novelty.tolist() == [1.5, 0.5]


def test_a_csv_file_may_score_a_thousand_classes(tmp_path):
    classes = [f"class number {number}" for number in range(1000)]
    rows = [["video", *classes], ["a", *["0.0009765625"] * 1000]]
    (tmp_path / "s.csv").write_text("\n".join(map(",".join, rows)))

    assert read_scores(locate(tmp_path / "s.csv")).classes == classes
