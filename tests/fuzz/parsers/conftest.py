import pytest


@pytest.fixture(autouse=True)
def scratch_folder(monkeypatch, tmp_path):
    """Damaged input may ask for files, and must not ask for downloads."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
