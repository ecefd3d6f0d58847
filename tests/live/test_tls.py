"""A stream over TLS is opened only if its server's certificate is trusted."""

import ssl
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from twostream.live.sources import find_source
from twostream.video.errors import VideoError
from video_files import encode, panning


def test_a_server_must_prove_who_it_is(tmp_path, monkeypatch):
    encode(tmp_path / "a.ts", panning(10))
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in ("SSL_CERT_FILE", "http_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"https://localhost:{server.server_port}/a.ts"

        with pytest.raises(VideoError), find_source(url).open():
            pass
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with find_source(url).open() as source:
            assert len(list(source.decode(source.packets()))) == 10
        server.shutdown()
