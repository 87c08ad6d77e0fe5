"""Downloads that fail, from a stand-in for the Hugging Face Hub on this machine."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import onnx
import pytest

from tests import samples
from tests.effort import IS_LONG
from tests.stress.child import glowcfg

ADDRESS = "hf://owner/repo/model.onnx"
MODEL = onnx.parser.parse_model(samples.MODEL).SerializeToString()
#: The status and the Hub's code for it, and what the message must say.
REFUSALS = {
    "no file": (404, "EntryNotFound", "404"),
    "no repository": (401, "RepoNotFound", "401"),
    "gated": (403, "GatedRepo", "403"),
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        status, code, _ = REFUSALS.get(self.server.fault, (200, "", ""))
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(MODEL).hexdigest()}"')
        self.send_header("Content-Length", str(len(MODEL)))
        self.end_headers()

    def do_GET(self):
        if self.server.fault == "short":
            self.send_response(200)
            self.end_headers()
            self.wfile.write(MODEL[:20])
        else:
            self.do_HEAD()
            self.wfile.write(MODEL)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.fault = None
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("fault", list(REFUSALS)[: None if IS_LONG else 1])
def test_a_refused_download_names_the_cause(hub, fault):
    hub.fault = fault
    status, err = glowcfg("compile", ADDRESS)
    assert status == 2 and ADDRESS in err and REFUSALS[fault][2] in err


def test_a_download_that_was_cut_short_is_not_kept(hub):
    hub.fault = "short"
    status, err = glowcfg("compile", ADDRESS)
    assert status == 2 and f"{ADDRESS}: cannot download" in err
    hub.fault = None
    assert glowcfg("run", ADDRESS).status == 0
