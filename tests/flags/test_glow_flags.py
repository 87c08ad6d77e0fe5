import csv
from pathlib import Path

import pytest

from glowcfg import GlowConfig
from glowcfg.composition.config import declaration_of
from glowcfg.composition.search_path import SearchPath
from glowcfg.engine.commands.generate import generated_files
from glowcfg.output.table import rows_of
from tests.composition.support import ROOT, glow, refusal, write

with Path(__file__).with_name("glow_flags.tsv").open() as table:
    GLOW_FLAGS = list(csv.DictReader(table, delimiter="\t"))


def test_each_of_glows_flags_has_its_names_type_default_and_writability():
    rows = {row.definition.key: row for row in rows_of(GlowConfig())}
    assert len(GLOW_FLAGS) == 87
    for wanted in GLOW_FLAGS:
        row = rows[wanted["key"]]
        it = row.definition
        found = [it.name, it.type.name, it.type.text(row.default), str(it.writable).lower()]
        assert found == [wanted[column] for column in ("gflag", "type", "default", "writable")]
        assert it.doc.endswith(".")
        for name in (wanted["symbol"], wanted["gflag"], f"FLAGS_{wanted['gflag']}"):
            assert declaration_of(GlowConfig).registry.require(name) is it


@pytest.mark.parametrize(
    ("argument", "key", "value"),
    [
        ("-enable-DRT", "runtime.enable_drt", True),
        ("-enable-P2P", "runtime.enable_p2p", True),
        ("-glow-num-devices=3", "generic.num_devices", 3),
        ("-glow-saturate-host", "generic.saturate_host", True),
        ("-glow-dump-debug-traces", "debug.dump_debug_traces", True),
        ("-log-partition=false", "debug.log_partition", False),
        ("-dump-partition", "debug.dump_partition", True),
        ("-compilation-log", "debug.dump_compilation_log", True),
        ("-partitioner_enable_load_balance=0", "generic.enable_load_balanced_partitioning", False),
        ("-device_init_timeout_ms=9", "runtime.device_init_timeout_ms", 9),
        ("-cpu-memory=9", "runtime.cpu_memory", 9),
        ("-interpreter-memory=9", "runtime.interpreter_memory", 9),
        ("-glow-habana-memory=9", "runtime.habana_memory", 9),
    ],
)
def test_older_aliases(argument, key, value):
    assert glow(argument).changed() == {key: value}


def test_generated_files_are_fresh():
    stale = [name for name, text in generated_files().items() if (ROOT / name).read_text("utf-8") != text]
    assert not stale, "run python -m glowcfg.engine.commands.generate"


def test_every_shipped_option_composes_and_says_what_it_is_for():
    search = SearchPath(declaration_of(GlowConfig).folders, declaration_of(GlowConfig).registry)
    assert search.groups() == [*GlowConfig.__record__.groups, "preset"]
    assert "passes" not in search.options("pipeline")
    for group in search.groups():
        for option in search.options(group):
            assert bool(glow(f"{group}={option}").changed()) == (option != "default")
            assert search.summary(group, option).endswith(".")


def test_an_uncommented_default_option_holds_the_defaults():
    for group in GlowConfig.__record__.groups:
        lines = (ROOT / f"conf/{group}/default.yaml").read_text("utf-8").splitlines()[3:]
        write(f"mine/{group}/copy.yaml", "\n".join(line.removeprefix("# ") for line in lines))
    config = glow("--config-dir=mine", *(f"{group}=copy" for group in GlowConfig.__record__.groups))
    assert config == GlowConfig()
    assert all(row.origin.split()[0].endswith("=copy") for row in rows_of(config))


def test_a_rule_spans_groups():
    settings = ["onnxifi.save_dag=true", "generic.skip_provisioning=true"]
    assert "save_dag_with_constants" in refusal(glow, *settings)
    assert glow(*settings, "onnxifi.save_dag_with_constants=true").onnxifi.save_dag


@pytest.mark.parametrize(
    ("text", "options"),
    [("", {}), ("a=1,b=2", {"a": "1", "b": "2"}), ("a=b=c", {"a": "b=c"}), ("a= 1", {"a": " 1"})],
)
def test_backend_options_become_a_map(text, options):
    assert glow(f"generic.backend_specific_opts={text}").generic.backend_options() == options


@pytest.mark.parametrize(
    ("text", "reason"),
    [("k", "no `=`"), ("k=", "no value"), ("=v", "no key"), ("a=1,", "empty"), ("a=1,a=2", "two values")],
)
def test_malformed_backend_options(text, reason):
    assert reason in refusal(glow, f"generic.backend_specific_opts={text}")


def test_a_backend_options_file_adds_to_the_map_and_is_read_again():
    write("options.yaml", "NNPINumParallelChunks: '4'\nVersion: 1.10\n")
    both = glow("generic.backend_specific_opts=loadBackendSpecificOptions=options.yaml,x=1").generic
    assert both.backend_options() == {"x": "1", "NNPINumParallelChunks": "4", "Version": "1.10"}
    assert "another value" in refusal(
        glow, "generic.backend_specific_opts=loadBackendSpecificOptions=options.yaml,Version=2"
    )
    generic = glow("generic.backend_specific_opts=loadBackendSpecificOptions=options.yaml").generic
    assert generic.backend_options() == {"NNPINumParallelChunks": "4", "Version": "1.10"}
    write("options.yaml", "a: 1\nb: [2]\n")
    assert "options.yaml:2" in refusal(generic.backend_options)
