"""Downloads from a stand-in for the Hugging Face Hub on this machine."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnx
import pytest

from glowcfg import ModelError
from glowcfg.engine.model_source import open_model
from tests import samples
from tests.stress.child import glowcfg

ADDRESS = "hf://owner/repo/model.onnx"
MODEL = onnx.parser.parse_model(samples.MODEL).SerializeToString()
#: The status and the Hub's code for it, and what the message must say.
REFUSALS = {
    "no file": (404, "EntryNotFound", "owner/repo has no such file"),
    "no repository": (401, "RepoNotFound", "no model owner/repo. If it is private"),
    "no revision": (404, "RevisionNotFound", "no branch, tag or commit main"),
    "gated": (403, "GatedRepo", "owner/repo is gated"),
    "forbidden": (403, "", "403 Forbidden"),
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
        elif wanted := self.headers["Range"]:  # some versions of the client resume
            self.send_response(206)
            self.end_headers()
            self.wfile.write(MODEL[int(wanted.removeprefix("bytes=").removesuffix("-")) :])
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


@pytest.mark.parametrize("fault", REFUSALS)
def test_a_refused_download_names_the_cause(hub, fault):
    hub.fault = fault
    status, err = glowcfg("compile", ADDRESS)
    assert status == 2 and ADDRESS in err and REFUSALS[fault][2] in err


@pytest.mark.parametrize(
    ("place", "revision"),
    [
        ("owner/repo", None),
        ("models/owner/repo@v1", "v1"),
        ("owner/repo@refs/pr/3", "refs/pr/3"),
        ("owner/repo@refs%2Fpr%2F3", "refs/pr/3"),
    ],
)
def test_an_address_means_what_it_does_to_the_hub(monkeypatch, tmp_path, place, revision):
    file, asked = tmp_path / "model.onnx", []
    file.write_bytes(MODEL)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *names, revision: asked.append((*names, revision)) or file
    )
    open_model(f"hf://{place}/onnx/model.onnx")
    assert asked == [("owner/repo", "onnx/model.onnx", revision)]


@pytest.mark.parametrize("place", ["owner/repo", "owner/repo@refs/pr/3", "datasets/owner/repo/model.onnx"])
def test_an_address_must_name_a_file_of_a_model(monkeypatch, place):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    with pytest.raises(ModelError, match="expected hf://OWNER/REPO"):
        open_model(f"hf://{place}")


def test_a_download_that_was_cut_short_is_not_kept(hub):
    hub.fault = "short"
    status, err = glowcfg("compile", ADDRESS)
    assert status == 2 and f"{ADDRESS}: cannot download" in err
    hub.fault = None
    assert glowcfg("run", ADDRESS).status == 0


class BusyHub(Hub):
    """Somebody pushes to it as soon as the model's own file has been downloaded."""

    def do_HEAD(self):
        revision, name = self.path.split("/")[-2:]
        commit = self.server.main if revision == "main" else revision
        self.content = self.server.commits[commit][name]
        self.server.requests.append((self.command, name))
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha256(self.content).hexdigest()}"')
        self.send_header("Content-Length", str(len(self.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.server.main = "b" * 40
        self.wfile.write(self.content)


def files_of_commit(commit, weight):
    header = '<ir_version: 10, opset_import: ["": 21]>'
    model = onnx.parser.parse_model(f"{header} g () => (float[2] y) {{ y = Sum(u, v, w) }}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.full(2, weight, np.float32), name) for name in "uvw"
    )
    Path(commit).mkdir()
    onnx.save(model, f"{commit}/model.onnx", save_as_external_data=True, location="data", size_threshold=0)
    return {each.name: each.read_bytes() for each in Path(commit).iterdir()}


def test_a_model_and_its_record_come_from_one_commit_and_each_file_is_asked_for_once(hub):
    hub.RequestHandlerClass, hub.main, hub.requests = BusyHub, "a" * 40, []
    hub.commits = {"a" * 40: files_of_commit("a", 1), "b" * 40: files_of_commit("b", 100)}
    assert glowcfg("run", ADDRESS, "--outputs", "y.npz", "--out", "run").status == 0
    assert np.load("y.npz")["y"].tolist() == [3, 3]
    recorded = json.loads(Path("run/record.json").read_text())["model"]
    assert recorded["source"] == f"hf://owner/repo@{'a' * 40}/model.onnx"
    assert hub.requests == [(method, name) for name in ("model.onnx", "data") for method in ("HEAD", "GET")]
