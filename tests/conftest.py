import multiprocessing
import os
import shutil
import signal
import site
import subprocess
import sys
import threading
import venv
from pathlib import Path

import pytest
from filelock import FileLock

from glowcfg.reads import verdict

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["GLOWCFG_OPTIMIZATION"] = "-O0 -g0"  # for the packages that tests build, where speed is no matter
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin, on cores that other tests need
for name in [name for name in os.environ if name.startswith("FLAGS_")]:
    del os.environ[name]
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, as would its children

ROOT = Path(__file__).parent.parent

uses_hydra_main = pytest.mark.xfail(
    sys.version_info >= (3, 14), reason="argparse 3.14 refuses the parser of Hydra 1.3's own @hydra.main"
)


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_checkout(folder):
    """The project's own files, without what building and testing leave behind."""
    litter = shutil.ignore_patterns(".*", "*.so", "*.egg-info", "__pycache__", "build", "dist", "models")
    return shutil.copytree(ROOT, folder, symlinks=True, ignore=litter)


def install(requirement, folder):
    """Installs glowcfg into a new environment, which borrows its dependencies from ours. Gives its bin/."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    # A folder that a .pth file names has its own .pth files ignored, so our editable install stays hidden.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir", "--ignore-installed"]
    call(folder / "bin/python", "-m", "pip", "install", *options, requirement, cwd=folder)
    return folder / "bin"


@pytest.fixture(autouse=True)
def _without_earlier_tests_workers(monkeypatch):
    """A run blames no setting while a thread or a worker may yet read it, and other tests leave idle ones."""
    earlier, is_idle = {*threading.enumerate(), *multiprocessing.active_children()}, verdict._serves_a_pool
    monkeypatch.setattr(verdict, "_serves_a_pool", lambda worker: worker in earlier or is_idle(worker))


@pytest.fixture(scope="session")
def installed(tmp_path_factory, worker_id):
    """The bin/ of an environment that holds the wheel, which was built from the sdist."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "installed"
    with FileLock(f"{folder}.lock"):
        if not (folder / "env/bin/glowcfg").exists():
            source = copy_checkout(folder / "source")
            call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder / "dist", source)
            [wheel] = folder.glob("dist/*.whl")
            install(wheel, folder / "env")
    return folder / "env/bin"


@pytest.fixture(scope="session")
def models():
    """The folder of the benchmark models."""
    return Path(os.environ.get("GLOWCFG_MODELS", ROOT / "benchmarks/models"))


@pytest.fixture
def browser(tmp_path):
    from selenium import webdriver

    paths = [shutil.which(name) for name in ("chromium", "chromedriver")]
    assert all(paths), "install chromium and chromedriver, and put them on the PATH"
    options = webdriver.ChromeOptions()
    options.binary_location = paths[0]
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    switches = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # whom Chromium's sandbox refuses
    for switch in *switches.split(), "disable-component-update", *["no-sandbox"] * is_root:
        options.add_argument(f"--{switch}")
    options.add_argument(f"--user-data-dir={tmp_path / 'profile'}")
    with webdriver.Chrome(options, webdriver.ChromeService(paths[1])) as driver:
        yield driver
