"""An error quotes the arguments, but never the secrets of a URL among them."""

import pytest

URL = "rtsp://viewer:hunter2@127.0.0.1/live?token=hunter3"


@pytest.mark.parametrize(
    "arguments",
    [(URL,), ("watch", "model", "0", "--window", URL), ("watch", "m", "0", f"--u={URL}")],
)
def test_a_misplaced_url_is_not_printed(twostream, arguments):
    ended = twostream(*arguments)

    assert ended.status == 2 and "URL" in ended.stderr and "hunter" not in ended.stderr
