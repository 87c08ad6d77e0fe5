"""Random programs read a DictConfig in random ways. Nothing that one of them saw may be blamed."""

import copy
import hashlib
import io
import logging
import multiprocessing
import os
import pickle
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from multiprocessing.reduction import ForkingPickler

import pytest
import yaml
from hydra.utils import instantiate
from joblib.externals.loky.backend.reduction import dumps as loky_dumps
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from glowcfg.apps.tracking import track
from glowcfg.origin import Origin
from glowcfg.reads.ledger import ReadLedger
from glowcfg.reads.verdict import judge

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*deprecated")

PROGRAMS = 5000 if os.environ.get("GLOWCFG_LONG") else 60
TYPED = Origin("argument", "typed")


@pytest.fixture(autouse=True)
def resolvers():
    OmegaConf.register_new_resolver("twice", lambda text: f"{text}{text}")
    OmegaConf.register_new_resolver("beside", lambda name, _root_: str(_root_[name]))
    yield
    OmegaConf.clear_resolver("twice")
    OmegaConf.clear_resolver("beside")


def verdict_after(program, data, given, added=()):
    config, ledger = OmegaConf.create(data), ReadLedger()
    track(config, ledger, added)
    seen = program(config)
    return judge(dict.fromkeys(given, TYPED), ledger, {}), seen


def random_tree(chance, prefix=""):
    """Each value spells its own key, so what a program got shows which keys it came from."""
    tree = {}
    for name in chance.sample("abcdef", chance.randint(2, 4)):
        key, kind = prefix + name, chance.random()
        if kind < 0.35 and key.count(".") < 2:
            tree[name] = random_tree(chance, f"{key}.")
        else:
            tree[name] = [f"<{key}>", {"x": f"<{key}>"}] if kind > 0.85 else f"<{key}>"
    return tree


def places(tree, prefix=""):
    for name, member in tree.items():
        yield prefix + name, member
        if isinstance(member, dict):
            yield from places(member, f"{prefix}{name}.")


def add_interpolations(chance, tree):
    targets = dict(places(tree))
    for number in range(chance.randint(0, 4)):
        key = chance.choice(list(targets))
        forms = ["${KEY}", "x${KEY}", "${twice:${KEY}}", "${oc.select:KEY}", ["${KEY}"]]
        if isinstance(targets[key], dict):
            forms.append("${oc.dict.values:KEY}")
        if "." not in key:
            forms.append("${beside:KEY}")
        value = yaml.safe_load(yaml.safe_dump(chance.choice(forms)).replace("KEY", key))
        tree.setdefault("refs", {})[f"r{number}"] = targets[f"refs.r{number}"] = value


def resolved(config):
    OmegaConf.resolve(config)
    return config


def printed(config):
    OmegaConf.to_yaml(config, resolve=True)
    return config


def in_thread(work):
    with ThreadPoolExecutor() as pool:
        return pool.submit(work).result()


def through_file(config):
    stream = io.StringIO()
    OmegaConf.save(config, stream, resolve=True)
    return OmegaConf.load(io.StringIO(stream.getvalue()))


def is_root(config):
    return config._get_parent() is None


#: Each gives a mapping with the same keys.
DETOURS = [
    copy.deepcopy,
    copy.copy,
    resolved,
    printed,
    through_file,
    lambda config: pickle.loads(pickle.dumps(config)),
    lambda config: pickle.loads(ForkingPickler.dumps(config)),
    lambda config: OmegaConf.merge(config, {}),
    lambda config: OmegaConf.merge({}, config) if is_root(config) else config,
    lambda config: OmegaConf.create(config) if is_root(config) else config,
    lambda config: OmegaConf.masked_copy(config, list(config)) if is_root(config) else config,
    lambda config: OmegaConf.create(OmegaConf.to_container(config, resolve=True)),
    lambda config: OmegaConf.create(OmegaConf.to_object(config)),
    lambda config: OmegaConf.create(OmegaConf.to_yaml(config, resolve=True)),
    lambda config: OmegaConf.create(yaml.safe_load(OmegaConf.to_yaml(config, resolve=True))),
    instantiate,
]
#: Each gives the member of that name.
STEPS = [
    getattr,
    lambda config, name: config[name],
    lambda config, name: config.get(name, None),
    lambda config, name: OmegaConf.select(config, name),
    lambda config, name: copy.deepcopy(config).pop(name),
    lambda config, name: config.setdefault(name, None),
    lambda config, name: in_thread(lambda: config[name]),
    lambda config, name: dict(config.items())[name],
    lambda config, name: dict(**config)[name],
    lambda config, name: dict(zip(config, config.values(), strict=True))[name],
    lambda config, name: instantiate({"_target_": "builtins.dict"}, **{name: config[name]})[name],
]
#: Each gives all that a mapping or a list holds.
ENDINGS = [
    str,
    lambda config: OmegaConf.to_container(config, resolve=True),
    lambda config: instantiate(config, _convert_="all"),
    lambda config: [str(it) for it in (config.values() if isinstance(config, DictConfig) else config)],
]


def random_program(chance, keys, detours, steps):
    def read(config, key):
        for name in key.split("."):
            while detours and chance.random() < 0.3:
                config = chance.choice(detours)(config)
            config = chance.choice(steps)(config, name)
        return str(chance.choice(ENDINGS)(config) if OmegaConf.is_config(config) else config)

    return lambda config: " ".join(read(config, key) for key in keys)


def leaves(tree):
    return [key for key, member in places(tree) if not isinstance(member, dict)]


def test_no_setting_that_was_read_is_blamed():
    blamed = 0
    for seed in range(PROGRAMS):
        chance = random.Random(seed)
        tree = random_tree(chance)
        add_interpolations(chance, tree)
        keys = chance.sample([key for key, _ in places(tree)], 2)
        try:
            usual = random_program(random.Random(seed), keys, DETOURS, STEPS)(OmegaConf.create(tree))
        except (OmegaConfBaseException, AttributeError):  # some detours cut a copy off from what it refers to
            continue
        program = random_program(random.Random(seed), keys, DETOURS, STEPS)
        verdict, seen = verdict_after(program, tree, leaves(tree))
        assert seen == usual, seed
        assert not verdict.inert.keys() & {*keys, *re.findall(r"<([\w.]+)>", seen)}, seed
        blamed += len(verdict.inert)
    assert blamed > PROGRAMS


def test_plain_ways_of_reading_blame_exactly_the_rest():
    for seed in range(PROGRAMS // 3):
        chance = random.Random(seed)
        tree = random_tree(chance)
        keys = chance.sample(leaves(tree), 2)
        program = random_program(chance, keys, [copy.deepcopy, resolved, printed], STEPS[:7])
        verdict, _ = verdict_after(program, tree, leaves(tree))
        assert (set(verdict.inert), verdict.undecided) == (set(leaves(tree)) - set(keys), []), seed


DATA = {"lr": 0.1, "model": {"_target_": "builtins.dict", "rate": "${lr}", "depth": 2}, "extra": 1}
GIVEN = ["lr", "model.depth", "extra"]


def in_worker(method):
    def program(config):
        worker = multiprocessing.get_context(method).Process(target=dict, args=(config.model,))
        worker.start()
        worker.join()

    return program


def rewritten(config):
    with open_dict(config):
        config.derived = "${lr}"
    return resolved(config).derived, config.model.depth


@pytest.mark.parametrize(
    "program",
    [
        lambda config: instantiate(config.model),
        lambda config: instantiate(config.model, more=1, _partial_=True),
        lambda config: instantiate(config.model, _convert_="all"),
        lambda config: dict(**config.model),
        lambda config: (print(OmegaConf.to_yaml(config, resolve=True)), dict(config.model)),
        lambda config: (
            resolved(config).model.rate,
            config.model.depth,
            hasattr(config, "absent"),
            bool(config),
        ),
        rewritten,
        in_worker("fork"),
        in_worker("spawn"),
        lambda config: dict(pickle.loads(loky_dumps(config.model))),
    ],
)
def test_these_are_reads_and_no_mere_copies(program):
    verdict, _ = verdict_after(program, DATA, GIVEN, added=["extra"])
    assert (list(verdict.inert), verdict.undecided) == (["extra"], [])


def test_what_was_copied_out_is_undecided():
    verdict, _ = verdict_after(lambda config: OmegaConf.to_container(config.model, resolve=True), DATA, GIVEN)
    assert (list(verdict.inert), verdict.undecided) == (["extra"], ["lr", "model.depth"])


def test_a_part_that_was_printed_and_loaded_holds_what_it_refers_to():
    verdict, _ = verdict_after(lambda config: through_file(config.model).rate, DATA, GIVEN)
    assert (list(verdict.inert), verdict.undecided) == (["extra"], ["lr", "model.depth"])
    verdict, _ = verdict_after(lambda config: printed(config.model), DATA, GIVEN)
    assert list(verdict.inert) == GIVEN


def logged_by_line(config):
    text = OmegaConf.to_yaml(config)
    text = "Config:\n" + text.strip()
    for line in text.splitlines():
        logging.getLogger(__name__).info(line)


def as_text(config):
    return OmegaConf.to_yaml(config) if config else ""


def kept_in_a_global(config):
    global kept
    kept = as_text(config)


def kept_in_a_list(config):
    names = ["run"]
    names.extend(map(str, [config]))
    return "_".join(names)


def rank_zero_info(text):
    print(text)


def logged_by_a_helper(config):
    rank_zero_info(as_text(config))


def make_log_name(text):
    return f"{text}.log"


class Weights:
    def save(self, path):
        self.path = path

    def write(self, path, byte_order):
        self.path = path


def printed_and_hashed(config):
    text = OmegaConf.to_yaml(config)
    print(text)
    return hashlib.md5(f"v1 {text}".encode())


@pytest.mark.parametrize(
    ("program", "is_printed"),
    [
        (logged_by_line, True),
        (lambda config: print("Config: " + OmegaConf.to_yaml(config), file=sys.stderr), True),
        (lambda config: sys.stdout.write(f"{len(GIVEN)} of {config}"), True),
        (lambda config: OmegaConf.save(config, sys.stdout), True),
        (printed_and_hashed, False),
        (lambda config: print(as_text(config), end=""), True),
        (lambda config: as_text(config).splitlines()[0] == "lr: 0.1", False),
        (lambda config: print("\n".join("  " + line for line in as_text(config).splitlines())), True),
        (lambda config: print([line for line in as_text(config).splitlines() if "lr" in line]), False),
        (lambda config: hash(tuple(line.strip() for line in as_text(config).splitlines())), False),
        (kept_in_a_global, False),
        (kept_in_a_list, False),
        (logged_by_a_helper, True),
        (lambda config: print(hash(make_log_name(str(config)))), False),
        (lambda config: Weights().save(f"{config}.pt"), False),
        (lambda config: Weights().write(f"{config}.bin", "little"), False),
        (lambda config: print("depth: 2" in OmegaConf.to_yaml(config)), False),
        (lambda config: eval("OmegaConf.to_yaml(config)"), False),
    ],
)
def test_text_is_a_copy_unless_it_is_only_printed(program, is_printed):
    verdict, _ = verdict_after(program, DATA, GIVEN)
    assert (list(verdict.inert), verdict.undecided) == ((GIVEN, []) if is_printed else ([], GIVEN))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_that_cannot_report_leaves_everything_undecided(method, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    verdict, _ = verdict_after(in_worker(method), DATA, GIVEN)
    assert (verdict.inert, verdict.undecided) == ({}, GIVEN)
    assert list(verdict_after(lambda config: None, DATA, GIVEN)[0].inert) == GIVEN


def test_overwriting_a_copy_leaves_the_original_to_be_read():
    def program(config):
        other = copy.deepcopy(config)
        other.lr = other.extra = 5
        return other.extra, config.model.rate

    verdict, seen = verdict_after(program, DATA, GIVEN)
    assert (seen, list(verdict.inert)) == ((5, 0.1), ["model.depth", "extra"])


@pytest.mark.parametrize("value", [1, None, {}, [], {"level": 1}])
@pytest.mark.parametrize("look", [list, len, lambda loggers: "csv" in loggers])
def test_an_added_key_may_act_by_its_name(look, value):
    key = "loggers.csv.level" if value == {"level": 1} else "loggers.csv"
    data = {"loggers": {"csv": value}}
    verdict, _ = verdict_after(lambda config: look(config.loggers), data, [key], ["loggers.csv", key])
    assert not verdict.inert


@dataclass
class Inner:
    size: int = 1


@dataclass
class Typed:
    absent: Inner | None = None
    either: int | str = 1
    sizes: list[int] = field(default_factory=list)
    inner: Inner = field(default_factory=Inner)


@pytest.mark.parametrize("name", ["absent", "either", "sizes"])
@pytest.mark.parametrize("step", STEPS[:4])
def test_typed_nodes(name, step):
    given = ["absent", "either", "sizes", "inner.size"]
    verdict, _ = verdict_after(lambda config: step(config, name), Typed, given)
    assert set(verdict.inert) == set(given) - {name}


def test_a_pickle_holds_nothing_of_ours():
    _, stored = verdict_after(pickle.dumps, DATA, GIVEN)
    assert b"glowcfg" not in stored
    assert pickle.loads(stored) == DATA
