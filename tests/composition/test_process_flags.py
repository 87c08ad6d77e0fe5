import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import glowcfg
from glowcfg import Application, GlowConfig, flag, get_flags, override, set_flags
from tests.composition.support import Numbers, Sample, refusal, values_of

pytestmark = pytest.mark.usefixtures("fresh_process")

FP16, DEVICES = "FLAGS_glow_global_fp16", "FLAGS_glow_num_devices"


def devices():
    return glowcfg.current().generic.num_devices


def test_paddles_call_shapes():
    assert get_flags(FP16) == {FP16: False}
    assert set_flags({FP16: True, "cpu.threads": "2"}) is None
    assert list(get_flags((DEVICES, FP16)).items()) == [(DEVICES, 1), (FP16, True)]
    assert get_flags([]) == {}
    assert glowcfg.current().cpu.threads == 2
    assert not glowcfg.compose().changed()


@pytest.mark.parametrize(
    ("call", "argument", "error"),
    [
        *((get_flags, argument, TypeError) for argument in ({FP16}, {FP16: 1}, None, [1])),
        *((set_flags, argument, TypeError) for argument in ([FP16], FP16, None, {1: 1})),
        (get_flags, "FLAGS_absent", ValueError),
        *((set_flags, argument, ValueError) for argument in ({"FLAGS_absent": 1}, {DEVICES: 2}, {FP16: 2})),
    ],
)
def test_paddles_exception_types(call, argument, error):
    with pytest.raises(error):
        call(argument)


def test_set_flags_is_all_or_nothing_and_says_how_to_set_a_start_up_flag():
    message = refusal(set_flags, {FP16: True, DEVICES: 2})
    assert "start-up only" in message
    assert "generic.num_devices=VALUE" in message
    assert DEVICES in message
    assert "lose" in refusal(set_flags, {FP16: 1, "onnxifi.save_dag": 1, "generic.skip_provisioning": 1})
    assert not glowcfg.current().changed()


def test_the_exported_table_is_sorted_and_live(monkeypatch):
    monkeypatch.setenv(DEVICES, "3")
    set_flags({FP16: True})
    table = glowcfg.exported_flags()
    assert list(table) == sorted(table)
    name, value, default, doc, is_writable = table["glow_num_devices"][:5]
    assert (name, value, default, is_writable) == ("glow_num_devices", 3, 1, False)
    assert doc.startswith("How many devices")
    assert table["glow_global_fp16"].value is True
    assert "test_process_flags.py" in table["glow_global_fp16"].origin


def test_an_override_nests_takes_any_flag_and_ends_with_its_block():
    with pytest.raises(KeyError), override({DEVICES: 2, FP16: True}):
        with override({"generic.num_devices": 3}):
            assert get_flags([DEVICES, FP16]) == {DEVICES: 3, FP16: True}
        assert glowcfg.exported_flags()["glow_num_devices"].value == 2
        raise KeyError
    assert "integer" in refusal(override({FP16: True, DEVICES: "x"}).__enter__)
    assert not glowcfg.current().changed()


def test_set_flags_within_an_override_lasts_unless_the_override_holds_the_flag():
    with override({FP16: False}):
        set_flags({FP16: True, "cpu.threads": 2})
        assert glowcfg.current().changed() == {"fp16.convert_to_fp16": True, "cpu.threads": 2}
    assert glowcfg.current().changed() == {"cpu.threads": 2}


def test_overrides_in_threads_are_apart_even_when_they_share_a_decorator():
    barrier = threading.Barrier(8)

    @override({FP16: True})
    def work(number):
        with override({DEVICES: number}):
            barrier.wait(10)
            seen = devices(), glowcfg.current().fp16.convert_to_fp16
            barrier.wait(10)
        return seen

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [(number, True) for number in range(8)]
    assert not glowcfg.current().changed()


def test_overrides_in_tasks_are_apart():
    async def read():
        await asyncio.sleep(0)
        return devices()

    async def run():
        return await asyncio.gather(*(override({DEVICES: number})(read)() for number in (2, 3)), read())

    assert asyncio.run(run()) == [2, 3, 1]


def test_a_generator_cannot_be_decorated_since_it_would_run_outside_the_scope():
    with pytest.raises(TypeError, match="with"):
        override({FP16: True})(lambda: (yield))


def test_an_application_replaces_defaults_and_the_user_still_wins(monkeypatch):
    monkeypatch.setenv("FLAGS_glow_clip_fp16", "false")
    defaults = {
        "glow_global_fp16": True,
        "glow_clip_fp16": True,
        "glow_global_fused_scale_offset_fp16": True,
        "glow_global_fused_scale_offset_fp32": False,
        "glow_snn_partitioning_kbytes_per_card": 5000000,
        "glow_snn_partitioning_num_cores_sls": 6,
        "glow_snn_partitioning_num_cores_other": 6,
        "glow_skip_bias_fp32tofp16_convert": False,
    }
    arguments = ["sparsenn.num_cores_sls=2", "sparsenn.num_cores_other=2", "~sparsenn.num_cores_other"]
    config, _ = glowcfg.parse(GlowConfig, arguments, defaults=defaults)
    assert config is glowcfg.current()
    users = {"glow_clip_fp16": False, "glow_snn_partitioning_num_cores_sls": 2}
    assert get_flags(list(defaults)) == defaults | users
    assert glowcfg.exported_flags()["glow_snn_partitioning_num_cores_sls"].default_value == 6


def test_parsing_keeps_what_set_flags_set_earlier():
    set_flags({FP16: True, "cpu.threads": 2})
    config, _ = glowcfg.parse(GlowConfig, ["cpu.threads=3"])
    assert config.fp16.convert_to_fp16
    assert values_of(config, "cpu.threads") == [0, 2, 3]


def test_the_top_level_functions_cover_a_programs_own_flags():
    port = glowcfg.define("port", 80, "A port.")
    assert "until settings are parsed" in refusal(set_flags, {"port": 1})
    glowcfg.parse(Sample, ["--port=81", "numbers.i32=5"])
    set_flags({"FLAGS_port": 82, FP16: True})
    assert "integer" in refusal(set_flags, {FP16: False, "port": "x"})
    with override({"port": 83, "numbers.i32": 6, DEVICES: 2}):
        assert (port.value, glowcfg.current(Numbers).i32, devices()) == (83, 6, 2)
    assert get_flags(["port", "numbers_i32", FP16]) == {"port": 82, "numbers_i32": 5, FP16: True}
    assert {"port", "numbers_i32", "glow_global_fp16"} & set(glowcfg.exported_flags()) == {
        "port",
        "numbers_i32",
    }
    assert "Did you mean FLAGS_port?" in refusal(get_flags, "FLAGS_prot")


def test_a_program_with_glows_flags_and_its_own():
    class Tool(GlowConfig):
        rounds: int = flag(1, "Rounds.")

    config, _ = glowcfg.parse(Tool, ["fp16=clip", "rounds=2"])
    assert glowcfg.current() is glowcfg.current(Tool) is config
    assert (config.rounds, config.fp16.clip_to_fp16) == (2, True)
    assert {"rounds", "glow_global_fp16"} <= set(glowcfg.exported_flags())


def test_a_flag_defined_after_parsing_takes_its_variable(monkeypatch):
    monkeypatch.setenv("FLAGS_late", "5")
    early = glowcfg.define("early", 1, "Early.")
    glowcfg.parse(arguments=["--early=2"])
    assert (glowcfg.define("late", 1, "Late.").value, early.value) == (5, 2)


def test_two_applications_live_in_one_process():
    first, second = Application(Sample), Application(Sample)
    ports = [first.define("port", 1, "A port."), second.define("port", "http", "A service.")]
    first.parse(["port=2", "--verbose"])
    second.parse([])
    second.set_flags({"port": "ftp"})
    with first.override({"port": 3}):
        assert [port.value for port in ports] == [3, "ftp"]
    assert [it.exported_flags()["verbose"].value for it in (first, second)] == [True, False]
    assert "no flag" in refusal(get_flags, "port")
