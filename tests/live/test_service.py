"""The manual's service, running."""

import http.client
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from tests.composition.support import ROOT, write


@pytest.fixture
def service():
    shutil.copytree(ROOT / "docs/examples/service", ".", dirs_exist_ok=True)
    write("secrets/api_key", "hunter2\n")
    write(".env", "SHOP_SERVE_PORT=0")
    command = [sys.executable, "shop.py", "serve", "--config", "shop.toml"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as process:
        watchdog = threading.Timer(120, os.killpg, [process.pid, signal.SIGKILL])
        watchdog.start()
        yield process
        watchdog.cancel()
        os.killpg(process.pid, signal.SIGKILL)


def test_an_edit_arrives_in_the_main_process_and_a_running_worker_keeps_its_values(service):
    def line_with(text):
        return next(line for line in service.stdout if text in line)

    def prices():
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            connection.request("GET", "/")
            return connection.getresponse().read().decode()

    port = int(line_with("listening").split()[-1])
    assert prices() == "90.0 90.0"
    write("shop.toml", "discount = 250\nserve.workers = 1")
    assert "shop.toml:1: discount cannot be" in line_with("not reloaded")
    assert prices() == "90.0 90.0"
    write("shop.toml", "discount = 25\nserve.workers = 1")
    assert line_with("now") == "now 25% off\n"
    assert prices() == "75.0 90.0"
