"""Settings of any shape: nested groups, records, mappings, lists, unions, durations and open subtrees."""

import dataclasses
import json
import pickle
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import jsonschema
import pytest
import yaml

import glowcfg
from glowcfg import Application, Config, Group, flag
from glowcfg.output.export import export
from glowcfg.output.table import rows_of
from tests.cli.support import run
from tests.composition.support import refusal, values_of, write

__all__ = ["run"]

SECRET = "hunter2"


@dataclasses.dataclass
class Replica:
    host: str
    weight: float = flag(1.0, "Its share of the reads.", minimum=0)
    password: str = flag("", "Its password.", secret=True)
    zone: str = flag("a", "Where it stands.", writable=False)

    def __post_init__(self):
        if self.host == "nowhere":
            raise ValueError("that is no host.")


@dataclasses.dataclass(frozen=True, slots=True)
class Log:
    level: int = 1
    file: Path | None = None


@dataclasses.dataclass
class Adam:
    kind: Literal["adam"] = "adam"
    beta: float = 0.9


@dataclasses.dataclass
class Sgd:
    kind: Literal["sgd"] = "sgd"
    momentum: float = 0.0


class Pool(Group):
    size: int = flag(4, "Connections.", minimum=1)
    timeout: timedelta = flag(timedelta(seconds=30), "How long to wait.", maximum=timedelta(days=2))


class Database(Group):
    pool: Pool
    replicas: list[Replica] = flag([], "Where to read from.")
    labels: dict[str, str] = flag({}, "Sent with each query.")
    keys: dict[str, str] = flag({}, "Keys by tenant.", secret=True)
    port: int = 5432


class Settings(Config):
    db: Database
    log: Log = Log(level=2)
    devices: int | list[int] | Literal["auto"] = flag("auto", "Where to run.")
    optimizer: Adam | Sgd = flag(Adam(), "How to learn.")
    grid: list[list[int]] = flag([], "Rows of numbers.")
    pair: tuple[str, int] = flag(("a", 1), "A name and a count.")
    limits: dict[int, float] = flag({1: 0.5}, "Limits by level.")
    model: Any = flag({}, "Any subtree.")


TWO = "db.replicas=[{host:a},{host:b}]"


def compose(*settings, **environ):
    Path("conf").mkdir(exist_ok=True)
    return Application(Settings, conf=Path("conf").absolute()).compose(settings, environ=environ)


def load(text, *settings):
    return compose("--config", write("a.yaml", text), *settings)


@pytest.mark.parametrize(
    "setting", ["db.pool.size=8", "--db.pool.size=8", "--db_pool_size=8", "db.pool={size:8}"]
)
def test_a_nested_flag_in_each_spelling(setting):
    assert compose(setting).changed() == compose(FLAGS_db_pool_size="8").changed() == {"db.pool.size": 8}


@pytest.mark.parametrize(
    ("settings", "key", "value"),
    [
        (["db.port=1"], "db.port", 1),
        (["db.pool.timeout=1m30s"], "db.pool.timeout", timedelta(seconds=90)),
        (["db.pool.timeout=1.5h"], "db.pool.timeout", timedelta(minutes=90)),
        (["db.pool.timeout=1d 250ms"], "db.pool.timeout", timedelta(days=1, milliseconds=250)),
        (["db.labels.team=ads", "+db.labels.v=1.10"], "db.labels", {"team": "ads", "v": "1.10"}),
        (["db.labels={a:1,b:2}", "~db.labels.a", "db.labels={c:3}"], "db.labels", {"b": "2", "c": "3"}),
        (['--db_labels={"a b": "c,d"}'], "db.labels", {"a b": "c,d"}),
        (
            [TWO, "db.replicas.1.weight=2"],
            "db.replicas",
            [Replica("a", 1, "", "a"), Replica("b", 2, "", "a")],
        ),
        ([TWO, "db.replicas[1].weight=2", "~db.replicas.0"], "db.replicas", [Replica("b", 2, "", "a")]),
        ([TWO, "db.replicas.0.weight=2", "~db.replicas.0.weight"], "db.replicas[0].weight", 1.0),
        ([TWO, "~db.replicas"], "db.replicas", []),
        (["devices=3"], "devices", 3),
        (["devices=[0,1]"], "devices", [0, 1]),
        (["--devices=0,1", "devices.1=5"], "devices", [0, 5]),
        (["optimizer.beta=0.5"], "optimizer", Adam(beta=0.5)),
        (["optimizer.beta=0.5", "optimizer={kind:sgd,momentum:0.1}"], "optimizer", Sgd(momentum=0.1)),
        (["grid=[[1,2],[3]]", "grid.1.0=4"], "grid", [[1, 2], [4]]),
        (["pair=b,2"], "pair", ("b", 2)),
        (["limits.2=1"], "limits", {1: 0.5, 2: 1.0}),
        (["log.file=x"], "log", {"level": 2, "file": Path("x")}),
        (["+model.optimizer.lr=1e-3", "+model.name='7'"], "model", {"optimizer": {"lr": 0.001}, "name": "7"}),
        (["model={a:[1,true,null]}", "model.a.0=x"], "model.a", ["x", True, None]),
        (["+model.a={x:1,y:${model.b.x}}", "+model.b=${model.a}"], "model.b", {"x": 1, "y": 1}),
        (["+model.a=${db.pool}"], "model.a", {"size": 4, "timeout": "30s"}),
        ([TWO, "db.labels.first=${db.replicas[0].host}/${db.replicas.1.weight}"], "db.labels.first", "a/1.0"),
    ],
)
def test_what_a_setting_gives(settings, key, value):
    assert compose(*settings)[key] == value


def test_records_are_instances_of_their_dataclasses():
    config = compose(TWO)
    assert isinstance(config.db.replicas[0], Replica)
    assert config.log == Log(level=2)
    assert dataclasses.replace(config.db.replicas[0], host="c").host == "c"
    assert dataclasses.asdict(config.log) == {"level": 2, "file": None}


def test_nothing_at_any_depth_can_be_changed_and_all_can_be_hashed_and_pickled():
    config = compose(TWO, "db.labels.a=b", "+model.a.b=[1,{c:2}]")
    for change in (
        lambda: config.db.replicas.append(1),
        lambda: setattr(config.db.replicas[0], "host", "c"),
        lambda: setattr(config.log, "level", 3),
        lambda: config.db.labels.update(a=1),
        lambda: config.model.a.b[1].pop("c"),
    ):
        with pytest.raises((TypeError, AttributeError), match="immutable"):
            change()
    twin = pickle.loads(pickle.dumps(config))
    assert len({config, twin, compose()}) == 2
    assert twin.history("db.replicas.1.host") == config.history("db.replicas.1.host")


def test_a_variation_leaves_the_original_as_it_was():
    config = compose(TWO, "db.labels.a=b")
    varied = config.replace({"db.replicas.0.weight": "3", "db.labels": {"c": "d"}, "db.pool": {"size": 2}})
    assert (varied.db.replicas[0].weight, varied.db.labels, varied.db.pool.size) == (3, {"c": "d"}, 2)
    assert values_of(config, "db.replicas.0.weight") == [1.0]
    assert config == compose(TWO, "db.labels.a=b")


def test_each_leaf_keeps_its_history_through_merges_and_replaced_lists():
    write("conf/db/pool/large.yaml", "size: 64")
    write("b.yaml", "db:\n  replicas:\n    - host: x\n    - host: y\n      weight: 3\n  labels:\n    a: one")
    text = "db:\n  labels: {a: two, b: '${.a}'}\n  replicas:\n    - {host: p}\n    - {host: q, weight: 4}"
    config = compose(
        "db/pool=large", "--config=b.yaml", "--config", write("c.yaml", text), "db.replicas[1].weight=5"
    )

    def history(key):
        return [(str(origin).replace(str(Path.cwd()), ""), value) for origin, value in config.history(key)]

    assert history("db.pool.size") == [("default", 4), ("db/pool=large (/conf/db/pool/large.yaml:1)", 64)]
    assert history("db.labels.a") == [("b.yaml:7", "one"), ("c.yaml:2", "two")]
    assert history("db.labels.b") == [("c.yaml:2 (from db.labels.a)", "two")]
    assert history("db.replicas.1.weight") == [
        ("default", 1.0),
        ("b.yaml:5", 3.0),
        ("c.yaml:5", 4.0),
        ("command line db.replicas[1].weight=5", 5.0),
    ]
    assert values_of(config, "db.labels") == [{}, {"a": "one"}, {"a": "two", "b": "two"}]


def test_an_open_flag_has_options_too():
    write("conf/model/small.yaml", "defaults: [{optim: adam}]\nwidth: 010\non: yes")
    write("conf/model/optim/adam.yaml", "lr: 1e-3")
    write("conf/model/optim/sgd.yaml", "lr: 0.1")
    assert compose("model=small").model == {"optim": {"lr": 0.001}, "width": 8, True: True}
    assert compose("model=small", "model/optim=sgd").model.optim.lr == 0.1
    assert compose(FLAGS_model="small").model.width == 8


def test_every_mistake_comes_with_its_path_line_and_a_suggestion():
    text = """\
        db:
          replicas:
            - {host: a}
            - host: b
              weight: -1
            - {hots: c}
            - {host: nowhere}
          pool: {timeout: 30}
        devices: autto
        pair: [a]
        limits: {one: 1}
        grid: [1]
    """
    assert refusal(load, text).splitlines()[1:] == [
        "  - a.yaml:5: db.replicas[1].weight cannot be '-1': expected a number from 0 to inf.",
        "  - a.yaml:6: there is no key db.replicas[2].hots. Did you mean db.replicas[2].host?",
        "  - a.yaml:7: db.replicas[3]: that is no host.",
        "  - a.yaml:8: db.pool.timeout cannot be '30': expected a duration such as 1m30s, in ms, s, m, h "
        "and d, "
        "at most 2d. A number needs its unit.",
        "  - a.yaml:9: devices cannot be 'autto': expected an integer; or a comma-separated list, each item "
        "an integer; or one of auto. Did you mean auto?",
        "  - a.yaml:10: pair cannot be ['a']: expected a list of 2 items: text; an integer.",
        "  - a.yaml:11: limits cannot have the key one: expected an integer.",
        "  - a.yaml:12: grid[0] cannot be '1': expected a list, each item an integer.",
    ]


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        (["db.pool.sise=1"], "Did you mean db.pool.size?"),
        (["db.pool=large"], "db/pool=OPTION"),
        ([f"db.port={2**63}"], "expected an integer. It must fit in 64 bits."),
        ([TWO, "db.replicas.2.host=c"], "a list of length 2"),
        ([TWO, "db.replicas.0.wieght=2"], "Did you mean db.replicas[0].weight?"),
        (["+model.lr=1", "model.lrr=2"], "Did you mean model.lr? A new key needs a +"),
        (["+model.lr=1", "+model.lr=2"], "++model.lr"),
        (["~db.labels.a"], "no db.labels.a to remove"),
        (["+model.a=[x${model.a}]"], "it is within model.a"),
        (["+model.a=???"], "model.a is ???"),
        (["+model.a=${model.b}", "+model.b=${model}"], "cycle: model.a -> model.a"),
        (["+model.a=${model.b}", "+model.b=x${model.a}"], "cycle: model.a -> model.b -> model.a"),
        (["optimizer={kind:lion}"], "As Adam: optimizer.kind cannot be 'lion'"),
        (["optimizer={kind:lion}"], "As Sgd: "),
        (["db.labels=[a]"], "expected a mapping"),
        (["grid=" + "[" * 99 + "]" * 99], "32 levels"),
    ],
)
def test_a_bad_setting_says_what_to_do(settings, wanted):
    assert wanted in refusal(compose, *settings)


def test_secrets_within_records_and_mappings_stay_masked(run):
    settings = [
        f"db.replicas=[{{host:a,password:{SECRET}}}]",
        f"db.keys.t={SECRET}",
        "db.replicas.0.weight=2",
    ]
    config, program = compose(*settings), Application(Settings).parse
    assert config.db.replicas[0].password == config.db.keys["t"] == SECRET
    keys = ("db", "db.replicas", "db.replicas.0", "db.replicas.0.password", "db.keys", "db.keys.t")
    shown = [
        config,
        config.db,
        config.db.replicas,
        config.changed(),
        config.to_dict(),
        *map(config.history, keys),
    ]
    commands = [["flags"], ["config"], ["diff", "default", write("a.yaml", f"db.keys.u: {SECRET}")]]
    commands += [["explain", key] for key in keys]
    shown += [
        run(*it, *form, *settings, program=program) for it in commands for form in ([], ["--format=json"])
    ]
    shown += [
        run("config", f"--format={form}", *settings, program=program) for form in ("yaml", "flagfile", "env")
    ]
    for bad in (
        "{host:[a],password:S}",
        "{password:S,hots:a}",
        "{host:a,password:[S]}",
        "S",
        "[S]",
        "{password:S",
    ):
        shown.append(refusal(compose, f"db.replicas=[{bad.replace('S', SECRET)}]"))
    assert SECRET not in repr(shown)
    assert "secret db.replicas" in refusal(compose, *settings, "+model.a=${db.replicas}")


def test_a_start_up_only_field_cannot_be_changed_at_any_depth():
    application = Application(Settings)
    application.parse([TWO])
    application.set_flags({"db.replicas.0.weight": 2})
    for changes in ({"db.replicas.0.zone": "b"}, {"db.replicas": [{"host": "a", "zone": "b"}]}):
        assert "db.replicas[0].zone is start-up only" in refusal(application.set_flags, changes)
    assert application.get_flags("db.replicas[0].weight") == {"db.replicas[0].weight": 2}


RICH = [
    "db.replicas=[{host:'a\nb',weight:2},{host:'\\${x}'}]",
    "db.labels={'a.b':'1.10',on:no}",
    "db.pool.timeout=1m0.5ms",
    "devices=[1]",
    "optimizer={kind:sgd}",
    "grid=[[],[1]]",
    "pair=['x,y',2]",
    "limits.2=inf",
    "log.file=f",
    "+model.a={b:[1,1.0,'1',true,null,{}],c:1e-9}",
]


@pytest.mark.parametrize("form", ["yaml", "json", "flagfile", "env"])
def test_an_export_loads_back_identical(form):
    config = compose(*RICH)
    path = write(f"exported.{form}", export(rows_of(config), form).encode())
    if form == "env":
        shell = subprocess.run(["sh", "-c", f". ./{path} && env -0"], capture_output=True, check=True)
        loaded = compose(**dict(it.split("=", 1) for it in shell.stdout.decode().split("\0")[:-1]))
    else:
        loaded = compose("--flagfile" if form == "flagfile" else "--config", path)
    assert repr(loaded.to_dict()) == repr(config.to_dict())


@pytest.mark.parametrize("form", ["yaml", "json", "flagfile", "env"])
def test_an_export_that_would_bring_back_a_removed_key_is_refused(form):
    assert "limits cannot be exported" in refusal(export, rows_of(compose("~limits.1")), form)


def test_the_commands_reach_every_leaf(run):
    program = Application(Settings).parse
    rows = {row["key"]: row for row in run("flags", "--format=json", *RICH, program=program).json}
    assert (rows["db.replicas.0.weight"]["value"], rows["db.replicas.0.weight"]["default"]) == (2, 1)
    assert (rows["model.a.c"]["type"], rows["db.replicas"]["type"]) == ("double", "list[record]")
    assert "2.0" in run("explain", "db.replicas[0].weight", *RICH, program=program).out
    assert yaml.safe_load(run("config", TWO, program=program).out) == compose(TWO).to_dict()
    assert yaml.safe_load(run("--cfg=job", "--package=db.pool", program=program).out)["size"] == 4
    sides = write("a.yaml", "db.labels: {a: 1, b: 2}"), write("b.yaml", "db.labels: {b: 3, c: 4}")
    assert [
        (it["key"], it["a"], it["b"]) for it in run("diff", *sides, "--format=json", program=program).json
    ] == [
        ("db.labels.a", "1", None),
        ("db.labels.b", "2", "3"),
        ("db.labels.c", None, "4"),
    ]
    assert "db.replicas.1.weight=" in run("completion", "bash", TWO, program=program).out


def test_the_json_schema_follows_every_shape(run):
    schema = run("schema", program=Application(Settings).parse).json
    validator = jsonschema.Draft7Validator(schema)
    validator.check_schema(schema)
    assert validator.is_valid(json.loads(export(rows_of(compose(*RICH)), "json")))
    for good in ("db.labels.team: ads", "db: {replicas.0.host: a}", "db/pool: default", "devices: 0,1"):
        assert validator.is_valid(yaml.safe_load(good)), good
    for bad in (
        "db/pool: nope",
        "db.port.x: 1",
        "devices: nope",
        "db: {replicas: [{hots: a}]}",
        "db: {pool: {timeout: soon}}",
        "grid: [1]",
        "pair: [a]",
        "devices: {}",
    ):
        assert not validator.is_valid(yaml.safe_load(bad)), bad


def test_the_c_header_has_nested_flags_and_names_what_it_leaves_out(run):
    status, header, warning = run("c-header", program=Application(Settings).parse)
    assert "db.replicas" in warning
    assert " *   db.labels: dict[string, string]" in header
    write("flags.h", header.encode())
    write("a.c", '#include "flags.h"\nint main(void) { return FLAGS_db_pool_size + FLAGS_db_pool_timeout; }')
    subprocess.run(["cc", "-Wall", "-Werror", "a.c"], check=True)
    assert (status, subprocess.run(["./a.out"]).returncode) == (0, 34)


def test_a_subtree_can_be_instantiated_and_composing_imports_nothing(monkeypatch, tmp_path):
    from hydra.utils import instantiate

    write("planted.py", "def make(**keywords): return keywords")
    monkeypatch.syspath_prepend(tmp_path)
    config = load("model: {_target_: planted.make, size: '${db.pool.size}'}")
    assert "planted" not in sys.modules
    for node in (config.to_omegaconf().model, config.to_omegaconf("model"), config.model.to_omegaconf()):
        assert instantiate(node) == {"size": 4}
    del sys.modules["planted"]
    assert compose("--db.labels.a=${kept}").db.to_omegaconf().labels.a == "${kept}"


def test_a_programs_own_resolver_is_called_once_for_a_configuration_and_its_variations():
    calls = []

    def times(first, second):
        calls.append((first, second))
        return first * second

    config = Application(Settings, resolvers={"times": times}).compose(
        ["db.port=${times:${db.pool.size},10}"]
    )
    assert (config.db.port, config.replace({"log.level": 1}).db.port) == (40, 40)
    assert config.replace({"db.pool.size": 5}).db.port == 50
    assert calls == [(4, 10), (5, 10)]
    assert "times is not known" in refusal(compose, "db.port=${times:1,2}")


def test_a_dataclass_that_holds_itself_is_refused_where_it_is_used():
    @dataclasses.dataclass
    class Branch:
        children: list

    Branch.__annotations__["children"] = list[Branch]
    assert "holds itself" in refusal(Application().define, "tree", glowcfg.REQUIRED, "A tree.", type=Branch)
