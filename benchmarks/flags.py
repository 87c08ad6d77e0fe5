"""Times glowcfg's settings beside its peers, in turns: `python -m benchmarks.flags`."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import hydra
from absl import flags as absl_flags

import glowcfg
from benchmarks import flags_programs as programs
from benchmarks import service_programs
from glowcfg.cli.output import console, table

ROUNDS = 9
READS = 20_000
SETS = 100


class Result(NamedTuple):
    what: str
    ours: float
    peer: str
    theirs: float
    #: The most that ours may be, as a multiple of theirs. None for a figure that only gives the scale.
    target: float | None


def in_turns(calls: Mapping[str, Callable[[], object]], rounds: int = ROUNDS) -> dict[str, float]:
    """The median seconds of each call, after one round that warms the caches."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: median(each[1:]) for name, each in times.items()}


def process(folder: Path, *arguments: str | Path) -> Callable[[], object]:
    """Every program runs from cached bytecode, as an installed one does."""
    environ = os.environ | {"PYTHONPYCACHEPREFIX": str(folder / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *arguments]
    return lambda: subprocess.run(command, cwd=folder, env=environ, check=True, stdout=subprocess.DEVNULL)


def with_glows_flags(folder: Path) -> Iterator[Result]:
    groups = glowcfg.GlowConfig().to_dict()
    clip: dict[str, object] = {"convert_to_fp16": True, "clip_to_fp16": True}
    on_hydra = programs.write_hydra_application(folder / "glow_hydra", groups, {"fp16/clip": clip})
    times = in_turns(
        {
            "flags": process(folder, "-m", "glowcfg", "flags", "--format", "json"),
            "hydra": process(folder, on_hydra),
            "config": process(folder, "-m", "glowcfg", "config", "fp16=clip"),
            "hydra option": process(folder, on_hydra, "fp16=clip"),
            "absl": process(folder, programs.write_absl_application(folder / "glow_absl", groups)),
        }
    )
    yield Result("glowcfg flags --format json", times["flags"], "Hydra", times["hydra"], 0.4)
    yield Result("glowcfg flags --format json", times["flags"], "absl", times["absl"], None)
    yield Result("glowcfg config fp16=clip", times["config"], "Hydra", times["hydra option"], 0.9)

    settings = ["fp16=clip", "generic.num_devices=2", "cpu.threads=2"]
    with hydra.initialize_config_dir(str(on_hydra.parent / "conf"), version_base=None):
        times = in_turns(
            {"ours": lambda: glowcfg.compose(settings), "hydra": lambda: hydra.compose("config", settings)}
        )
    yield Result("compose again", times["ours"], "Hydra", times["hydra"], 0.1)


def reading() -> Result:
    names = {"config": glowcfg.compose(["generic.num_devices=2"]), "FLAGS": absl_flags.FLAGS}
    absl_flags.DEFINE_integer("glow_num_devices", 1, "A flag.")
    absl_flags.FLAGS(["benchmark", "--glow_num_devices=2"])
    ours = timeit.Timer("config.generic.num_devices", globals=names)
    theirs = timeit.Timer("FLAGS.glow_num_devices", globals=names)
    times = in_turns({"ours": lambda: ours.timeit(READS), "absl": lambda: theirs.timeit(READS)})
    return Result("read a flag", times["ours"] / READS, "absl", times["absl"] / READS, 0.1)


def reading_a_holder() -> Result:
    application = glowcfg.Application()
    holders = {
        "ours": application.define("port", 1, "A flag."),
        "theirs": absl_flags.DEFINE_integer("port", 1, "A flag."),
    }
    application.parse(["--port=2"])
    absl_flags.FLAGS(["benchmark", "--port=2"])
    timers = {name: timeit.Timer("flag.value", globals={"flag": flag}) for name, flag in holders.items()}
    times = in_turns({name: partial(timer.timeit, READS) for name, timer in timers.items()})
    return Result("Flag.value", times["ours"] / READS, "absl's holder", times["theirs"] / READS, 1 / 12)


def setting_again() -> Result:
    """A call of set_flags after many others, beside one after few."""

    def setter(earlier_calls: int) -> Callable[[], None]:
        application = glowcfg.Application()
        application.define("count", 0, "A flag.")
        application.parse([])

        def set_often(calls: int = SETS) -> None:
            for number in range(calls):
                application.set_flags({"count": number})

        set_often(earlier_calls)
        return set_often

    times = in_turns({"late": setter(30_000), "early": setter(0)})
    return Result("set_flags after 30,000", times["late"] / SETS, "after few", times["early"] / SETS, 1.2)


def many_leaves(folder: Path) -> Result:
    class Open(glowcfg.Config):
        tree: Any = glowcfg.flag({}, "Any subtree.")

    def loader(leaves: int) -> Callable[[], object]:
        group = "".join(f"    leaf{number}: {number}\n" for number in range(50))
        path = folder / f"{leaves}.yaml"
        path.write_text("tree:\n" + "".join(f"  group{number}:\n{group}" for number in range(leaves // 50)))
        return lambda: glowcfg.compose(["--config", str(path)], kind=Open)

    times = in_turns({"large": loader(100_000), "small": loader(10_000)})
    return Result("compose 100,000 leaves", times["large"], "10,000 leaves", times["small"], 15)


def with_300_flags(folder: Path) -> Iterator[Result]:
    groups = programs.service_groups(flags=300, modules=20)
    ours = programs.write_glowcfg_application(folder / "ours", flags=300, modules=20)
    on_absl = programs.write_absl_application(folder / "absl_service", groups)
    on_hydra = programs.write_hydra_application(
        folder / "hydra_service", groups, {"part0/tuned": {"flag0": 7}}
    )
    times = in_turns(
        {
            "ours": process(folder, ours, "--part1_flag0=3"),
            "absl": process(folder, on_absl, "--part1_flag0=3"),
            "option": process(folder, ours, "part0=tuned"),
            "hydra": process(folder, on_hydra, "part0=tuned"),
        }
    )
    yield Result("start with 300 flags", times["ours"], "absl", times["absl"], 2)
    yield Result("the same with an option", times["option"], "Hydra", times["hydra"], 1)


def deployed(folder: Path) -> Iterator[Result]:
    lines = service_programs.write_programs(folder)
    for name, line in lines.items():
        printed = subprocess.check_output([sys.executable, *line], cwd=folder, text=True)
        assert printed.strip() == " ".join(service_programs.SHOWN.values()), (name, printed)
    times = in_turns({name: process(folder, *line) for name, line in lines.items()}, 4 * ROUNDS)
    for peer, target in (("pydantic-settings", 1), ("absl", 1.3)):
        yield Result("start with a prefix, dotenv and TOML", times["glowcfg"], peer, times[peer], target)


def stages(count: int) -> dict[str, Callable[[], object]]:
    keys = [f"part{number // 50}.flag{number % 50}" for number in range(count)]
    settings = [f"{key}=1" for key in keys[::10]]

    def define() -> glowcfg.Application[glowcfg.Config]:
        application = glowcfg.Application()
        for key in keys:
            application.define(key, 0, "A flag.")
        return application

    def list_as(form: str) -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
            defined.parse(["flags", "--format", form])

    defined = define()
    return {
        "define": define,
        "compose": lambda: defined.compose(settings),
        "list": lambda: list_as("text"),
        "list as JSON": lambda: list_as("json"),
    }


def growth() -> Iterator[Result]:
    small, large = stages(1_000), stages(10_000)
    for stage in small:
        times = in_turns({"large": large[stage], "small": small[stage]})
        yield Result(f"10,000 flags: {stage}", times["large"], "1,000 flags", times["small"], 15)


def shown(seconds: float) -> str:
    if seconds > 1e-3:
        return f"{seconds * 1e3:.1f} ms"
    return f"{seconds * 1e6:.0f} us" if seconds > 1e-5 else f"{seconds * 1e9:.0f} ns"


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        results = [
            *with_glows_flags(Path(folder)),
            reading(),
            reading_a_holder(),
            setting_again(),
            *with_300_flags(Path(folder)),
            *deployed(Path(folder, "deployed")),
            *growth(),
            many_leaves(Path(folder)),
        ]
    drawn = table("", "glowcfg", "beside", "time", "ratio", "target", right=("glowcfg", "time", "ratio"))
    missed = False
    for what, ours, peer, theirs, target in results:
        misses = target is not None and ours / theirs > target
        verdict = "" if target is None else f"{target:.3g} {'MISSED' if misses else 'met'}"
        drawn.add_row(what, shown(ours), peer, shown(theirs), f"{ours / theirs:.3f}", verdict)
        missed |= misses
    console().print(drawn)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
