"""The device's backend options. The environment beats `generic.backend_specific_opts`."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from glowcfg.engine.backends.node_splits import AXES
from glowcfg.engine.flags import FlagKey, flag_key
from glowcfg.engine.journal import Journal, file_stem
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.problems import Problems, warn
from glowcfg.sources.data_file import Placed, read_data

_USE_PER_PARTITION_ICET_CONFIG = flag_key("nnpi.use_per_partition_icet_config")

FLAG = flag_key("generic.backend_specific_opts")
CORES = 12
NODE_WAY, NODE_CHUNKS = "NNPI_parallelTransformKind.", "NNPI_numParallelChunks."
_CONFIG_VERSION = "1"


def _switch(text: str) -> bool:
    if text.lower() not in ("0", "1", "false", "true"):
        raise ValueError("0 or 1")
    return text.lower() in ("1", "true")


def _number(low: int, high: int = 2**31 - 1, unset: int | None = None) -> Callable[[str], int]:
    def parse(text: str) -> int:
        is_number = text.removeprefix("-").isdecimal() and len(text) < 20
        if not (is_number and (low <= int(text) <= high or int(text) == unset)):
            raise ValueError(f"a whole number from {low} to {high}" + (f", or {unset}" if unset else ""))
        return int(text)

    return parse


def _file_name(text: str) -> str:
    if Path(text).name != text or text == "..":
        raise ValueError("a file name without a folder, since the file goes under --out")
    return text


def _way(text: str) -> int | None:
    """The axis to cut."""
    axes = {name.lower(): axis for name, axis in AXES.items()} | {"none": None}
    if text.lower() not in axes:
        raise ValueError(f"one of {', '.join(AXES)} or None")
    return axes[text.lower()]


class Option(NamedTuple):
    variable: str  # in the environment
    default: Any
    parse: Callable[[str], Any]
    needs_card: bool = False


OPTIONS = {
    "NNPINumParallelChunks": Option("", 0, _number(0)),
    "NNPIModelParallelSplitAlignment": Option("", 1, _number(1)),
    "NNPI_IceCores": Option("NNPI_ICE_CORES", -1, _number(1, CORES, unset=-1)),
    "NNPI_UseSymlowp": Option("SYMLOWP_WA", False, _switch),
    "NNPI_NormalizeLayerNames": Option("NNPI_NORMALIZE_LAYER_NAMES", False, _switch),
    "NNPI_CompiledFile": Option("ICE_T_FILE", "", _file_name),
    "NNPI_CompilationLogLevel": Option("NNPI_LOG_LEVEL", 5, _number(0, 7)),
    "NNPI_DeviceMemory": Option("NNPI_DEVICE_MEMORY", 0, _number(0, 2**32 - 1)),
    "NNPI_DisableDRT": Option("NNPI_DISABLE_DRT", False, _switch),
    "NNPI_DisableP2P": Option("NNPI_DISABLE_P2P", False, _switch),
    "NNPI_NumOfWorkers": Option("NNPI_NUM_WORKERS", 2, _number(1), needs_card=True),
    "NNPI_DeviceVersion": Option("NNPI_DEVICE_VERSION", -1, _number(1, 3, unset=-1), needs_card=True),
    "NNPI_DeviceID": Option("NNPI_DEVICE_ID", -1, _number(0, unset=-1), needs_card=True),
    "NNPI_UseIceT": Option("USE_ICE_T", False, _switch, needs_card=True),
    "NNPI_InferOnDevice": Option("USE_INF_API", False, _switch, needs_card=True),
    "NNPI_HardwareTraces": Option("NNPI_HW_TRACES", False, _switch, needs_card=True),
}
#: What a partition's own config file may set.
COMPILER_OPTIONS = ("NNPI_UseSymlowp", "NNPI_NormalizeLayerNames", "NNPI_CompilationLogLevel")


@dataclass(frozen=True)
class NnpiOptions:
    journal: Journal
    #: Each option that was given, and the flag that gave it, if one did.
    given: Mapping[str, tuple[Any, FlagKey | None]] = field(default_factory=dict)

    @classmethod
    def read(cls, options: Mapping[str, str], journal: Journal) -> Self:
        """Options that do not start with NNPI are for other devices."""
        problems, given = Problems(), dict[str, tuple[Any, FlagKey | None]]()
        for key, text in options.items():
            if key.strip().upper().startswith("NNPI"):
                given[key] = _parsed(key, text, FLAG, problems), FLAG
        for key, option in OPTIONS.items():
            if text := os.environ.get(option.variable, ""):
                given[key] = _parsed(key, text, f"the environment's {option.variable}", problems), None
        problems.refuse()
        for key, option in OPTIONS.items():
            if option.needs_card and key in given and given[key][0] != option.default:
                warn(f"{key} is for a real card, and has no effect on the emulated one.")
        return cls(journal, given)

    def __getitem__(self, key: str) -> Any:
        return self.given[key][0] if key in self.given else OPTIONS[key].default

    def acted(self, key: str, effect: str) -> None:
        """Says what an option did, on behalf of the flag that gave it."""
        if key in self.given and (flag := self.given[key][1]):
            self.journal.acted(flag, f"{effect} ({key})")

    def by_node(self, prefix: str) -> dict[str, Any]:
        """The values of an option that is given for each node, by the node's name."""
        return {key.removeprefix(prefix): self[key] for key in self.given if key.startswith(prefix)}

    def for_partition(self, name: str) -> Self:
        """These options under the partition's own config file. A file that is missing is started."""
        flag, file = _USE_PER_PARTITION_ICET_CONFIG, f"icet_config_{file_stem(name)}.json"
        path = self.journal.folder / file
        if not path.exists():
            blank = {"version": int(_CONFIG_VERSION)} | dict.fromkeys(COMPILER_OPTIONS)
            with self.journal.writing(file) as stream:
                stream.write(f"{json.dumps(blank, indent=2)}\n".encode())
            self.journal.acted(flag, "started a config file for each partition that had none")
            return self
        problems, given = Problems(), dict(self.given)
        for key, entry in read_data(path, dict[str, Placed | None]).items():
            where = str(entry.origin if entry else path)
            if key == "version":
                if entry is None or entry.text != _CONFIG_VERSION:
                    problems.add(where, f"expected version {_CONFIG_VERSION}.")
            elif key not in COMPILER_OPTIONS:
                problems.add(where, f"{key}: expected one value for any of {', '.join(COMPILER_OPTIONS)}.")
            elif entry:
                given[key] = _parsed(key, entry.text, where, problems), flag
        problems.refuse()
        self.journal.acted(flag, "read each partition's own config file")
        return replace(self, given=given)


def _parsed(key: str, text: str, where: str, problems: Problems) -> Any:
    try:
        return _parser_of(key)(text.strip())
    except SettingsError as error:
        problems.add(where, error)
    except ValueError as expected:
        problems.add(where, f"{key} is {text!r}; expected {expected}.")


def _parser_of(key: str) -> Callable[[str], Any]:
    if key in OPTIONS:
        return OPTIONS[key].parse
    if key.startswith(NODE_WAY):
        return _way
    if key.startswith(NODE_CHUNKS):
        return _number(2)
    if key == "NNPI_CustomDSPLib":
        raise SettingsError(
            f"{key}: no backend option loads a library. The DSP kernels are built in: "
            "set nnpi.enable_custom_dsp_kernels=true."
        )
    hint = did_you_mean(key, [*OPTIONS, f"{NODE_WAY}NODE", f"{NODE_CHUNKS}NODE"])
    raise SettingsError(f"the NNPI device has no option {key!r}.{hint}")
