import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import glowcfg
from glowcfg import Config, Group, flag
from tests.composition.support import glow, python, refusal, values_of, write
from tests.conftest import uses_hydra_main

CONVERT = {"fp16.convert_to_fp16": True}
CLIP = {**CONVERT, "fp16.clip_to_fp16": True}


def mine(*settings, **environ):
    return glow(*settings, "--config-dir", "conf", **environ)


def test_the_contracts_options_and_preset():
    assert glow("fp16=convert").changed() == CONVERT
    assert glow("fp16=convert", "fp16=clip").changed() == glow("+fp16=clip").changed() == CLIP
    assert glow("pipeline=none").changed() == {"pipeline.optimize": False}
    assert glow("preset=nnpi_fp16").changed().items() >= {**CLIP, "onnxifi.backend_name": "NNPI"}.items()
    assert not glow("fp16=clip", "~fp16").changed()


def test_the_sources_in_their_order_of_strength():
    write("conf/generic/seven.yaml", "num_devices: 7")
    write("conf/preset/four.yaml", "generic:\n  num_devices: 4")
    files = [f"--config={write(f'{n}.yaml', f'generic.num_devices: {n}')}" for n in (5, 6)]
    settings = ["generic.num_devices=2", *files, "preset=four", "generic=seven", "--config-dir=conf"]
    config = glowcfg.compose(
        settings, defaults={"glow_num_devices": 8}, environ={"FLAGS_glow_num_devices": "3"}
    )
    history = config.history("generic.num_devices")
    assert [entry.value for entry in history] == [1, 8, 7, 4, 5, 6, 3, 2]
    assert [str(entry.origin) for entry in history[2:]] == [
        "generic=seven (conf/generic/seven.yaml:1)",
        "preset=four (conf/preset/four.yaml:2)",
        "5.yaml:1",
        "6.yaml:1",
        "environment FLAGS_glow_num_devices",
        "command line generic.num_devices=2",
    ]


@pytest.mark.parametrize(
    ("settings", "environ", "culprit"),
    [
        (["preset=off"], {}, "preset=off"),
        (["--config=conf/preset/off.yaml"], {}, "off.yaml:1"),
        ([], {"FLAGS_glow_global_fp16": "0"}, "FLAGS_glow_global_fp16"),
        (["--noglow_global_fp16"], {}, "--noglow_global_fp16"),
    ],
)
def test_undoing_a_typed_option_is_named(settings, environ, culprit):
    write("conf/preset/off.yaml", "fp16: {convert_to_fp16: false}")
    with pytest.warns(glowcfg.SettingsWarning, match=f"fp16=convert sets fp16.convert_to_fp16 .*{culprit}"):
        assert not mine("fp16=convert", *settings, **environ).changed()


def test_agreeing_with_an_option_or_adjusting_it_or_a_preset_is_no_cause_for_warning():
    with warnings.catch_warnings(action="error", category=glowcfg.SettingsWarning):
        glow("fp16=clip", FLAGS_glow_global_fp16="1")
        glow("preset=nnpi_fp16", "fp16.clip_to_fp16=false")
        glow("quantization=int8", "quantization.load_profile=mine.yaml")
        glow("quantization=profile", "--quantization_dump_profile=mine.yaml")


@pytest.mark.parametrize(
    "start",
    ["# @package _global_\n", "\ufeff# @package _global_\r\n", "# note\n---\n# @package _global_\n"],
)
@pytest.mark.parametrize(
    "choice",
    [
        "defaults:\n  - override /fp16: clip",
        "defaults:\n  - _self_\n  - /fp16: clip",
        "defaults:\n  - /fp16/clip",
        "fp16: clip",
    ],
)
def test_a_group_of_ones_own(start, choice):
    write("conf/experiment/x.yml", f"{start}{choice}\ncpu:\n  threads: 3\n".encode())
    assert mine("+experiment=x").changed() == {**CLIP, "cpu.threads": 3}


def test_an_option_may_reach_other_groups_wherever_its_header_stands():
    write("conf/fp16/mine.yaml", b"\xef\xbb\xbf# note\n# @package _global_\ncpu: {threads: 3}")
    write("conf/fp16/lost.yaml", "cpu: {threads: 3}")
    assert mine("fp16=mine").changed() == {"cpu.threads": 3}
    assert "@package _global_" in refusal(mine, "fp16=lost")


def test_presets_layer_and_build_on_each_other():
    write("conf/preset/a.yaml", "defaults: [{override /fp16: clip}]\ncpu: {threads: 2, isa: avx2}")
    write("conf/preset/b.yaml", "fp16: {clip_to_fp16: false}\ncpu: {threads: 3}")
    write("conf/preset/c.yaml", "defaults: [a, {override /fp16: convert}]\ncpu: {threads: 3}")
    write("conf/preset/d.yaml", "preset: a\nfp16: convert\ncpu: {threads: 3}")
    for choice in ("[a,b]", "c", "d"):
        assert mine(f"preset={choice}").changed() == {**CONVERT, "cpu.threads": 3, "cpu.isa": "avx2"}
    assert mine("preset=[b,a]").cpu.threads == 2


def test_a_typed_option_replaces_the_one_that_a_preset_chose():
    assert not glow("fp16=convert", "preset=nnpi_fp16").fp16.clip_to_fp16
    assert not glow("~fp16", "preset=nnpi_fp16").fp16.convert_to_fp16


def test_a_file_whose_own_value_loses_to_an_option_that_it_lists_is_told():
    write("conf/preset/a.yaml", "defaults: [_self_, {/fp16: clip}]\nfp16: {clip_to_fp16: false}")
    for setting in ("preset=a", "--config=conf/preset/a.yaml"):
        with pytest.warns(glowcfg.SettingsWarning, match=r"a\.yaml:2, under a `_self_` that is not last"):
            assert mine(setting).changed() == CLIP


def test_a_file_beats_the_options_that_it_overrides_wherever_self_stands():
    write("conf/preset/a.yaml", "defaults: [_self_, {override /fp16: clip}]\nfp16: {clip_to_fp16: false}")
    assert mine("preset=a").changed() == mine("--config=conf/preset/a.yaml").changed() == CONVERT


def test_a_config_file_has_a_defaults_list_with_its_neighbours_and_presets():
    write("deep/base.yaml", "cpu: {threads: 2, isa: avx2}")
    write("deep/a.yaml", "defaults: [base, {preset: reference}, {fp16: clip}]\ncpu: {threads: 3}")
    config = glow("--config=deep/a.yaml")
    assert values_of(config, "cpu.threads") == [0, 2, 3]
    assert (config.fp16.clip_to_fp16, config.pipeline.optimize) == (True, False)


@pytest.mark.parametrize(
    "defaults",
    [
        "[{fp16: convert}, {own: a}, _self_]",
        "[{own: a}, {fp16: convert}]",
        "[config, {own: a}, {override fp16: convert}]",
        "[_self_, {fp16: convert}, {own: a}, {optional absent: a}]",
        "[{fp16: convert}, {own: '${fp16}'}]",
    ],
)
def test_a_primary_config_of_ones_own(defaults):
    write("conf/top.yaml", f"defaults: {defaults}\ncpu: {{threads: 3}}")
    for option, isa in (("a", "avx2"), ("convert", "avx2"), ("b", "generic")):
        write(f"conf/own/{option}.yaml", f"# @package _global_\ncpu: {{isa: {isa}}}")
    assert mine("--config-name", "top").changed() == {**CONVERT, "cpu.threads": 3, "cpu.isa": "avx2"}
    assert mine("-cn=top", "own=b", "fp16=clip").changed() == {**CLIP, "cpu.threads": 3, "cpu.isa": "generic"}
    assert mine("-cn=top", "~own", "preset=nnpi_fp16").fp16.clip_to_fp16


def test_a_users_default_option_replaces_ours_but_their_config_yaml_must_be_named():
    write("conf/fp16/default.yaml", "convert_to_fp16: true")
    write("conf/config.yaml", "cpu: {threads: 3}")
    assert mine().changed() == CONVERT
    assert glow("--config-path=conf").changed() == {**CONVERT, "cpu.threads": 3}


class Database(Group):
    host: str = flag("here", "A host.")


class Twins(Config):
    db: Database
    replica: Database


def test_an_option_can_be_placed_in_another_package():
    write("conf/db/far.yaml", "host: far")
    write("conf/config.yaml", "defaults: [{db@replica: far}]")
    application = glowcfg.Application(Twins, conf=Path("conf").absolute())
    assert application.compose().changed() == {"replica.host": "far"}
    assert application.compose(["db=far", "db@replica=default"]).changed() == {"db.host": "far"}


def test_runaway_defaults_lists_are_refused():
    write("conf/preset/a.yaml", "defaults: [b]")
    write("conf/preset/b.yaml", "defaults: [a]")
    write("conf/preset/me.yaml", "defaults: [me]")
    message = refusal(mine, "preset=a")
    assert "cycle" in message
    assert "conf/preset/a.yaml -> conf/preset/b.yaml" in message
    assert "cycle" in refusal(mine, "preset=me")
    for level in range(40):
        write(f"conf/preset/deep{level}.yaml", f"defaults: [deep{level + 1}]" if level < 39 else "cpu: {}")
        write(f"conf/preset/wide{level}.yaml", f"defaults: [wide{level + 1}, wide{level + 1}]")
    write("conf/preset/wide20.yaml", "cpu: {}")
    assert "32 levels" in refusal(mine, "preset=deep0")
    assert "2,000 files" in refusal(mine, "preset=wide0")


def test_hydras_own_refusals_name_the_file():
    write("conf/preset/a.yaml", "defaults: [{override /absent: x}]")
    assert "conf/preset/a.yaml" in refusal(mine, "preset=a")


def test_an_edit_is_seen_even_with_the_same_size_and_time():
    path = Path(write("conf/cpu/mine.yaml", "threads: 2"))
    before = path.stat()
    assert mine("cpu=mine").cpu.threads == 2
    path.write_text("threads: 3")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert mine("cpu=mine").cpu.threads == 3


def test_an_edit_to_a_defaults_list_is_seen():
    for option, changed in (("clip", CLIP), ("convert", CONVERT)):
        write("conf/preset/a.yaml", f"defaults: [{{override /fp16: {option}}}]")
        write("conf/preset/b.yaml", "defaults: [{override /fp16: '${oc.env:OPTION}'}]")
        assert mine("preset=a").changed() == mine("preset=b", OPTION=option).changed() == changed


def test_thirty_threads_each_get_their_own():
    def compose(number):
        option = ("convert", "clip")[number % 2]
        config = glow(f"fp16={option}", f"cpu.threads={number}", "generic.num_devices=${cpu.threads}")
        return config.generic.num_devices, config.fp16.clip_to_fp16

    with ThreadPoolExecutor(30) as pool:
        assert list(pool.map(compose, range(30))) == [(number, number % 2 == 1) for number in range(30)]


def test_threads_may_be_the_first_to_import_hydra():
    script = """
        from concurrent.futures import ThreadPoolExecutor
        import glowcfg
        kinds = [["fp16=clip"], ["cpu.threads=${generic.num_devices}"], ["preset=reference"]] * 10
        print(len(set(ThreadPoolExecutor(30).map(glowcfg.compose, kinds))))
    """
    assert python(write("threads.py", script)).stdout == "3\n"


@uses_hydra_main
def test_inside_someones_hydra_program():
    write(
        "conf/config.yaml",
        """
        defaults: [glow@compiler, _self_]
        hydra: {searchpath: [pkg://glowcfg.conf], output_subdir: null, run: {dir: .}}
        rate: 3
        compiler: {cpu: {threads: '${rate}'}}
        """,
    )
    script = """
        import glowcfg, hydra
        from hydra.core.hydra_config import HydraConfig

        @hydra.main(config_path="conf", config_name="config", version_base=None)
        def main(cfg):
            print(glowcfg.compose(["fp16=convert"]).changed())
            print(glowcfg.from_hydra(cfg.compiler).changed())
            print(HydraConfig.get().job.name, hydra.compose("config").rate)

        main()
    """
    done = python(write("app.py", script), "fp16@compiler.fp16=clip", "compiler.generic.num_devices=2")
    assert done.stdout.splitlines() == [
        str(CONVERT),
        str({"generic.num_devices": 2, **CLIP, "cpu.threads": 3}),
        "app 3",
    ]


@pytest.mark.parametrize(
    ("defaults", "overrides"), [("[{fp16: clip}, _self_]", []), ("[glow, _self_]", ["preset=nnpi_fp16"])]
)
def test_our_groups_at_the_top_of_someones_config(defaults, overrides):
    import hydra

    write("conf/config.yaml", f"defaults: {defaults}\nhydra: {{searchpath: [pkg://glowcfg.conf]}}\nrate: 3")
    with hydra.initialize_config_dir(str(Path("conf").absolute()), version_base=None):
        node = hydra.compose("config", overrides)
    assert glowcfg.from_hydra(node, known_only=True).changed().items() >= CLIP.items()
    assert "rate" in refusal(glowcfg.from_hydra, node)


def test_a_hydra_node_is_checked():
    from omegaconf import OmegaConf

    node = {
        "generic": {"num_device": 2},
        "cpu": {"threads": -1, "isa": "???"},
        "debug": {"dump_graph_path": 1.10},
    }
    message = refusal(glowcfg.from_hydra, OmegaConf.create(node))
    assert message.startswith("4 mistakes")
    assert "Quote it" in message
