"""The documented application, type-checked from an installed wheel."""

import re
import shutil
import subprocess
from pathlib import Path

from tests.composition.support import ROOT, write

DOCS = ROOT / "docs"

MISUSE = """
    from pathlib import Path

    import glowcfg
    import shop
    from server import Database, Settings

    RATE = glowcfg.define("rate", 0.5, "A rate.")
    HOME = glowcfg.define("home", None, "A path.", type=Path)
    SIZE = glowcfg.define("size", glowcfg.REQUIRED, "A size.", type=glowcfg.UInt32)
    TAGS = glowcfg.define("tags", ["a"], "Some tags.")
    NAMES = glowcfg.define("names", (), "Some names.")
    settings, files = glowcfg.parse(Settings)
    good: tuple[int, float, Path | None, int] = settings.port, RATE.value, HOME.value, SIZE.value
    also: tuple[tuple[str, ...], str] = TAGS.value, glowcfg.current(Database).host
    words = [name.upper() for name in NAMES.value]

    nested = glowcfg.compose(kind=shop.Settings)
    deep: tuple[int, float, str] = nested.db.pool.size, nested.db.replicas[0].weight, nested.db.labels["a"]
    seconds: float = glowcfg.current(shop.Pool).timeout.total_seconds()
    replica = shop.Replica("a", password="b")

    nested.db.pool.sise  # wrong
    nested.db.replicas[0].weight.upper()  # wrong
    nested.db.labels["a"] + 1  # wrong
    nested.devices + 1  # wrong
    settings.port + "1"  # wrong
    settings.db.hots  # wrong
    RATE.value.upper()  # wrong
    HOME.value.name  # wrong
    SIZE.value + "1"  # wrong
    NAMES.value[0] + 1  # wrong
    glowcfg.compose().generic.num_devices.upper()  # wrong
    glowcfg.define("count", 1, "A count.", minimun=1)  # wrong


    class Bad(glowcfg.Group):
        port: int = glowcfg.flag("http", "A port.")  # wrong
"""


def test_mypy_knows_each_flags_type_from_an_installed_wheel(installed, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DOCS / "examples/server", tmp_path / "server"))
    shutil.copy(DOCS / "examples/shop/shop.py", ".")
    lines = Path(write("misuse.py", MISUSE)).read_text().splitlines()
    command = [installed / "python", "-m", "mypy", "--strict", "server.py", "shop.py", "misuse.py"]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    wrong = {f"misuse.py:{number}" for number, line in enumerate(lines, 1) if line.endswith("# wrong")}
    assert set(re.findall(r"(?m)^(\S+): error", report)) == wrong, report
