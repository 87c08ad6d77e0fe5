from pathlib import Path

import pytest

from tests import samples


@pytest.fixture(autouse=True)
def scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("model.onnxtxt").write_text(samples.MODEL)
