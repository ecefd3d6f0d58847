from types import SimpleNamespace

from twostream.tracking.summary import describe_failure


def test_no_cut_of_a_long_error_shows_a_password():
    descriptions = []
    for length in range(950, 1010):
        error = OSError(f"{'x' * length} postgresql://me:hunter2@127.0.0.1/runs")
        describe_failure(SimpleNamespace(describe=descriptions.append), error)

    assert "***@127.0.0.1/runs" in descriptions[0] and "postgresql" not in descriptions[-1]
    assert "hunt" not in "".join(descriptions)
