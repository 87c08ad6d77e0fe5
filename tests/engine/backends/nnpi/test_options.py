import json
import logging

import pytest

from glowcfg.engine import ir
from glowcfg.engine.backends import Hints
from glowcfg.engine.backends.nnpi.network import Scheme
from glowcfg.errors import SettingsError
from glowcfg.problems import SettingsWarning
from tests.engine.backends.devices import Compiled, backend, with_options
from tests.engine.passes.graphs import function_of, q, x

OWN_FILE = {"nnpi.use_per_partition_icet_config": True}


def test_the_environment_beats_the_map_which_beats_the_default(monkeypatch):
    assert backend().memory_override() is None
    assert backend(with_options(NNPI_DeviceMemory=2)).memory_override() == 2048
    monkeypatch.setenv("NNPI_DEVICE_MEMORY", " 3 ")
    assert backend(with_options(NNPI_DeviceMemory=2)).memory_override() == 3072


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"NNPI_IceCores": "many"}, "expected a whole number from 1 to 12, or -1"),
        ({"NNPI_IceCores": 13}, "from 1 to 12"),
        ({"NNPIModelParallelSplitAlignment": 0}, "from 1 to"),
        ({"NNPI_UseSymlowp": "maybe"}, "expected 0 or 1"),
        ({"NNPI_UseSymlow": 1}, "Did you mean NNPI_UseSymlowp"),
        ({" nnpi_usesymlowp": 1}, "Did you mean NNPI_UseSymlowp"),
        ({"NNPI_CompiledFile": "../net"}, "without a folder"),
        ({"NNPI_CustomDSPLib": "kernels.so"}, "no backend option loads a library"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(SettingsError, match=f"generic.backend_specific_opts: .*{message}"):
        backend(with_options(**options))


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("SYMLOWP_WA", "2")
    with pytest.raises(SettingsError, match="SYMLOWP_WA"):
        backend()


def test_options_for_other_devices_are_left_alone():
    assert "generic.backend_specific_opts" not in Compiled(x(1), settings=with_options(other=1)).effects


def test_an_option_for_real_cards_warns():
    with pytest.warns(SettingsWarning, match="NNPI_InferOnDevice is for a real card"):
        backend(with_options(NNPI_InferOnDevice=1))


def test_transfers_can_be_refused():
    device = backend(with_options(NNPI_DisableP2P="True"))
    assert (device.allows("p2p"), device.allows("drt")) == (False, True)


def test_the_partitioners_hint_overrides_the_cores():
    function, limited = function_of(x(1)), backend(with_options(NNPI_IceCores=4))
    networks = (
        backend().compile(function),
        limited.compile(function),
        limited.compile(function, Hints(cores=2)),
    )
    assert [each.network.cores for each in networks] == [12, 4, 2]


@pytest.mark.parametrize(("level", "lines"), [(5, 0), (2, 1), (1, 3)])
def test_the_log_level(level, lines, caplog):
    with caplog.at_level(logging.INFO, "glowcfg.nnpi"):
        Compiled(ir.Neg(x(1)).named("50%\x1b[0m"), settings=with_options(NNPI_CompilationLogLevel=level))
    assert len(caplog.messages) == lines and "\x1b" not in "".join(caplog.messages)


def test_the_flag_overrides_the_compiled_files_name(tmp_path):
    options = with_options(NNPI_CompiledFile="net")
    compiled = Compiled(x(1), settings=options, folder=tmp_path / "option")
    Compiled(x(1), settings=options | {"nnpi.dump_compiler_data": True}, folder=tmp_path / "flag")
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["icet_file_f", "net_f"]
    assert json.loads((tmp_path / "option/net_f").read_text()) == compiled.backend.describe(
        compiled.executable
    )


def test_no_partitions_name_leaves_the_folder(tmp_path):
    device = backend(OWN_FILE | {"nnpi.dump_compiler_data": True}, folder=tmp_path / "out")
    device.compile(function_of(x(1), name="/../../f"))
    assert [path.parent for path in tmp_path.rglob("*_f*")] == [tmp_path / "out"] * 2


def scheme(folder, settings=OWN_FILE):
    return Compiled(ir.Dequantize(q(2)), settings=settings, folder=folder).network.tensors["q"].quantization


def test_a_started_config_file_changes_nothing(tmp_path):
    assert scheme(tmp_path) is Scheme.GEMMLOWP
    assert scheme(tmp_path, OWN_FILE | with_options(NNPI_UseSymlowp=1)) is Scheme.SYMLOWP


@pytest.mark.parametrize(
    "content",
    [
        b'{"version": 1, "NNPI_UseSymlowp": true, "NNPI_NormalizeLayerNames": null}',
        b'\xef\xbb\xbf\r\n{\r\n\t"NNPI_UseSymlowp": "1"\r\n}\r\n\r\n',
        '{"NNPI_UseSymlowp": 1}'.encode("utf-16"),
    ],
)
def test_a_partitions_file_overrides_the_shared_options(content, tmp_path):
    (tmp_path / "icet_config_f.json").write_bytes(content)
    assert scheme(tmp_path, OWN_FILE | with_options(NNPI_UseSymlowp=0)) is Scheme.SYMLOWP
    assert scheme(tmp_path, {}) is Scheme.GEMMLOWP
    assert (tmp_path / "icet_config_f.json").read_bytes() == content


@pytest.mark.parametrize(
    "entry", ['"version": 2', '"NNPI_CompiledFile": "x"', '"NNPI_UseSymlowp": [1]', '"a']
)
def test_a_mistake_in_a_partitions_file_is_located(entry, tmp_path):
    (tmp_path / "icet_config_f.json").write_text(f"{{\n{entry}}}")
    with pytest.raises(SettingsError, match=r"icet_config_f\.json:2"):
        scheme(tmp_path)
