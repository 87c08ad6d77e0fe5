"""reload, on_change, and reloading whenever a file changes."""

import gc
import os
import sys
import threading
import time
from pathlib import Path

import pytest

import glowcfg
from glowcfg import REQUIRED, Application, Config, Group, flag
from glowcfg.live.updates import file_watcher
from tests.composition.support import refusal, write
from tests.effort import IS_LONG


class Pool(Group):
    least: int = 1
    most: int = 8

    @glowcfg.rule
    def _is_ordered(self):
        if self.least > self.most:
            raise ValueError("pool.least must not exceed pool.most.")


class Shop(Config):
    pool: Pool
    port: int = flag(80, "Where to listen.", writable=False)
    name: str = "shop"
    token: str = flag("", "A secret.", secret=True)
    labels: dict[str, str] = flag({}, "Labels.")


def started(text="", *settings, **setup):
    shop = Application(Shop, env_prefix="SHOP_", env_file=".env", secrets_dir="secrets", **setup)
    shop.parse(["--config", write("shop.toml", text), *settings])
    return shop


def test_a_reload_reads_every_kind_of_file_from_where_the_program_started(monkeypatch, tmp_path):
    shop = started("name = 'a'", "--flagfile", write("shop.flags", ""))
    assert shop.reload() == []
    write("shop.toml", "\n[pool]\nmost = 9")
    write(".env", "SHOP_POOL_LEAST=2")
    write("secrets/token", "t\n")
    write("shop.flags", "--labels={a: b}")
    monkeypatch.chdir("secrets")
    assert shop.reload() == ["labels", "name", "pool.least", "pool.most", "token"]
    now = shop.current()
    assert (now.name, now.pool.least, now.pool.most, now.token, now.labels) == ("shop", 2, 9, "t", {"a": "b"})
    assert now.history("pool.most")[-1].origin.source == f"{tmp_path}/shop.toml:3"


def test_the_command_line_the_first_environment_and_set_flags_still_win(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "first")
    shop = started("", "name=typed")
    shop.set_flags({"pool.most": 20})
    monkeypatch.setenv("SHOP_TOKEN", "second")
    write("shop.toml", "name = 'file'\ntoken = 'file'\npool = {least = 10, most = 2}")
    assert shop.reload() == ["pool.least"]
    assert shop.current().pool.most == 20


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("name = 'b'\nport =", "shop.toml:2: not valid TOML"),
        ("name = 'b'\nport = 81", "shop.toml:2: port is start-up only"),
        ("name = 'b'\npool.least = 9", "must not exceed"),
        ("name = 'b'\nnmae = 'c'", "there is no flag nmae"),
        (None, "cannot read shop.toml"),
    ],
)
def test_a_bad_file_changes_nothing_and_says_why(text, reason):
    shop = started("name = 'a'")
    before = shop.current()
    write("shop.toml", text) if text else Path("shop.toml").unlink()
    assert reason in refusal(shop.reload)
    assert shop.current() is before


@pytest.mark.filterwarnings("ignore:.*sets nothing")
@pytest.mark.parametrize(
    ("file", "text"),
    [("shop.toml", "token = 't'"), (".env", "SHOP_TOKEN=t"), ("secrets/token", "t")],
)
def test_a_write_that_left_nothing_resets_no_flag(file, text):
    shop = started("name = 'a'")
    write(file, text)
    shop.reload()
    Path(file).write_bytes(b"")
    assert f"{file} has become empty" in refusal(shop.reload)
    assert shop.current().token == "t"
    Path(file).write_bytes(b"\n")
    assert shop.reload() == ["token"]
    assert shop.current().token == ""


def test_a_required_flag_cannot_lose_its_value():
    application = Application(secrets_dir="secrets")
    key = application.define("key", REQUIRED, "A key.", type=str)
    write("secrets/key", "k")
    application.parse([])
    Path("secrets/key").unlink()
    assert "key is required" in refusal(application.reload)
    assert key.value == "k"


def test_a_file_that_came_through_a_pipe_is_not_read_as_empty():
    reader, writer = os.pipe()
    os.write(writer, b"name: piped")
    os.close(writer)
    shop = started("", "--config", f"/dev/fd/{reader}")
    assert (shop.reload(), shop.current().name) == ([], "piped")
    os.close(reader)


def test_readers_never_see_a_pair_that_breaks_a_rule():
    shop, is_over, pairs = started("pool = {least = 0, most = 0}"), threading.Event(), set()

    def read():
        while not is_over.is_set():
            pool = shop.current().pool
            pairs.add((pool.least, pool.most))
            pairs.add(tuple(shop.get_flags(["pool.least", "pool.most"]).values()))
            time.sleep(0.002)

    readers, interval = [threading.Thread(target=read) for _ in range(16)], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for reader in readers:
            reader.start()
        for count in range(1, 1 + (10_000 if IS_LONG else 300)):
            number = count if count % 2 else -count
            write("shop.toml", f"pool = {{least = {number}, most = {number}}}")
            assert shop.reload() == ["pool.least", "pool.most"]
    finally:
        is_over.set()
        sys.setswitchinterval(interval)
    for reader in readers:
        reader.join()
    assert len(pairs) > 10
    assert all(least == most for least, most in pairs)


def test_a_callback_hears_of_its_own_keys_once_for_each_change():
    shop, heard = started("labels = {team = 'a'}"), []
    for keys in ("pool", ["pool_least", "pool.most"], "labels.team", None):
        cancel = shop.on_change(lambda config, keys=keys: heard.append((keys, config.pool.most)), keys)
    shop.set_flags({"pool.least": 2, "pool.most": 3})
    assert heard == [("pool", 3), (["pool_least", "pool.most"], 3), (None, 3)]
    heard.clear()
    cancel()
    shop.set_flags({"pool.most": 3, "labels.other": "x"})
    with shop.override({"pool.most": 4}):
        write("shop.toml", "\n")
        shop.reload()
    assert heard == [("labels.team", 3)]
    assert "Did you mean pool.most?" in refusal(shop.on_change, print, "pool.mots")


def test_callbacks_run_outside_any_lock_and_one_that_raises_stops_no_other(caplog):
    shop, heard = started(), []

    def from_another_thread(config):
        thread = threading.Thread(target=shop.set_flags, args=[{"name": "c"}])
        thread.start()
        thread.join(20)
        assert not thread.is_alive()

    shop.on_change(lambda config: 1 / 0, "name")
    shop.on_change(from_another_thread, "name")
    shop.on_change(lambda config: heard.append(config.name), "name")
    shop.set_flags({"name": "b"})
    assert heard == ["b", "c"]
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError] * 2


def test_a_coroutine_is_no_callback_since_nothing_would_await_it():
    async def callback(config): ...

    with pytest.raises(TypeError, match="await"):
        started().on_change(callback)


@pytest.mark.usefixtures("fresh_process")
def test_the_top_level_functions_serve_glows_flags_and_the_programs():
    class Tool(glowcfg.GlowConfig):
        rounds: int = 1

    heard = []
    assert glowcfg.reload() == []
    glowcfg.on_change(lambda config: heard.append(config.cpu.threads), "cpu.threads")
    glowcfg.on_change(lambda config: heard.append(-config.rounds), ["rounds"])
    glowcfg.set_flags({"cpu.threads": 2})
    glowcfg.parse(Tool, ["--config", write("a.yaml", "")])
    write("a.yaml", "{cpu: {threads: 3}, rounds: 4}")
    assert glowcfg.reload() == ["cpu.threads", "rounds"]
    assert heard == [2, 3, -4]


@pytest.mark.usefixtures("fresh_process")
def test_a_key_that_was_given_before_parsing_is_checked_then(capsys):
    glowcfg.define("other", 1, "So that the program has flags, and may get more.")
    glowcfg.on_change(print, "nmae")
    with pytest.raises(SystemExit):
        glowcfg.parse(Shop, [])
    assert "Did you mean name?" in capsys.readouterr().err


@pytest.fixture
def watched(monkeypatch):
    """Starts a shop that watches its files, and gives it with the names that it has had since."""
    monkeypatch.setattr(file_watcher, "INTERVAL", 0.005)
    monkeypatch.setattr(file_watcher, "QUIET", 0.02)
    shop, names = Application(Shop, watch=True, secrets_dir="secrets"), []
    shop.on_change(lambda config: names.append(config.name), "name")
    yield shop, names
    shop._flags.recipe = None


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_the_watcher_applies_an_edit_and_says_once_what_is_wrong_with_a_bad_one(watched, caplog):
    shop, names = watched
    shop.parse(["--config", write("a.yaml", "name: a")])
    write("a.yaml", "name: b\nport: 1")
    eventually(lambda: caplog.records)
    time.sleep(0.1)
    assert len(caplog.records) == 1
    assert "a.yaml:2: port is start-up only" in caplog.text
    Path("a.yaml").write_bytes(b"")
    eventually(lambda: "a.yaml has become empty" in caplog.text)
    write("a.yaml", "name: c")
    eventually(lambda: names == ["c"])
    write("secrets/name", "d")
    eventually(lambda: names == ["c", "d"])


def test_it_notices_how_kubernetes_swaps_a_link(watched):
    shop, names = watched
    for version in "ab":
        os.utime(write(f"mount/..{version}/a.yaml", f"name: {version}"), (1, 1))
    Path("mount/..data").symlink_to("..a")
    Path("mount/a.yaml").symlink_to("..data/a.yaml")
    shop.parse(["--config", "mount/a.yaml"])
    Path("mount/..data_tmp").symlink_to("..b")
    Path("mount/..data_tmp").replace("mount/..data")
    eventually(lambda: names == ["b"])


@pytest.mark.parametrize("is_made_anew", [False, True])
def test_it_waits_for_a_writer_however_long_that_pauses(watched, is_made_anew, monkeypatch):
    shop, names = watched
    shop.parse(["--config", write("a.yaml", "name: a")])
    if is_made_anew:
        Path("a.yaml").unlink()
    with Path("a.yaml").open("w") as file:
        for piece in ("", "name: hal", "f and half"):
            print(piece, end="", file=file, flush=True)
            time.sleep(0.15)
        assert names == []
    eventually(lambda: names == ["half and half"])


def test_it_follows_a_file_that_an_edit_brings_in(watched):
    shop, names = watched
    write("conf/preset/more.yaml", "name: b")
    shop.parse(["--config-dir", "conf", "--config", write("a.yaml", "")])
    write("a.yaml", "preset: more")
    eventually(lambda: names == ["b"])
    write("conf/preset/more.yaml", "name: c")
    eventually(lambda: names == ["b", "c"])


def test_changing_flags_again_and_again_takes_no_more_memory():
    shop = started("name = 'a'")
    shop.on_change(lambda config: None)

    def objects_after(count):
        for number in range(count):
            shop.set_flags({"pool.most": 10 + number, "labels.team": str(number)})
            shop.reload()
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(5)
    assert objects_after(100) - before < 50
