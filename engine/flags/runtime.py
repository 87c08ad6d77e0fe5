"""Glow's `runtime` namespace."""

from glowcfg import Group, UInt32, UInt64, flag
from glowcfg.engine.flags.marks import FlagScope, Mark
from glowcfg.engine.flags.needs import DEVICE_FILE, SEVERAL_DEVICES, device, on


def parse_device_list(text: str) -> tuple[int, ...]:
    """The positions in `runtime.available_devices`."""
    items = [item.strip() for item in text.split(",")] if text.strip() else []
    if not all(item.isascii() and item.isdigit() for item in items):
        raise ValueError("expected device numbers with commas between them, such as 0,2,3.")
    positions = tuple(int(item) for item in items)
    if len(set(positions)) < len(positions):
        raise ValueError("expected each device once.")
    return positions


class RuntimeFlags(Group):
    """The devices' memory, time limits and transfers."""

    cpu_memory: UInt32 = flag(
        0,
        "Memory of each CPU device, in KiB. 0 gives it the machine's memory.",
        name="glow_cpu_memory",
        aliases=["CPUMemory", "cpu-memory"],
        writable=False,
        unit="KiB",
        needs=[device("CPU")],
        marks=[FlagScope("CPU devices"), Mark.SHAPES_HOST],
    )
    habana_memory: UInt32 = flag(
        7340032,
        "Memory of each Habana device, in KiB.",
        name="glow_habana_memory",
        aliases=["HabanaMemory"],
        writable=False,
        unit="KiB",
        needs=[device("Habana")],
        marks=[FlagScope("Habana devices"), Mark.SHAPES_HOST],
    )
    nnpi_memory: UInt32 = flag(
        16777216,
        "Memory of each NNPI device, in KiB. 0 keeps the device's default.",
        name="glow_nnpi_memory",
        aliases=["NNPIMemory"],
        writable=False,
        unit="KiB",
        needs=[device("NNPI")],
        marks=[
            FlagScope(
                "devices whose memory no device file gives, or a size other than their default",
                where="this host",
            ),
            Mark.SHAPES_HOST,
        ],
    )
    nnpi_timeout_ms: UInt32 = flag(
        0,
        "Milliseconds that a run on an NNPI device may take. 0 sets no limit.",
        name="glow_nnpi_timeout_ms",
        aliases=["NNPITimeoutMs"],
        needs=[device("NNPI")],
        marks=[FlagScope("partitions on NNPI devices")],
    )
    available_devices: str = flag(
        "",
        "Positions of the devices that networks may use, such as 0,2,3. Empty means all.",
        name="glow_available_devices",
        aliases=["AvailableDevices"],
        parser=parse_device_list,
        needs=[SEVERAL_DEVICES],
        marks=[FlagScope("devices that it leaves out or reorders", where="this host")],
    )
    interpreter_memory: UInt32 = flag(
        0,
        "Memory of each Interpreter device, in KiB. 0 gives it the machine's memory.",
        name="glow_interpreter_memory",
        aliases=["InterpreterMemory", "interpreter-memory"],
        writable=False,
        unit="KiB",
        needs=[device("Interpreter")],
        marks=[FlagScope("Interpreter devices"), Mark.SHAPES_HOST],
    )
    enable_p2p: bool = flag(
        False,
        "Passes tensors from device to device without a copy on the host.",
        name="glow_enable_p2p",
        aliases=["EnableP2P", "enable-P2P"],
        needs=[SEVERAL_DEVICES],
        marks=[FlagScope("tensors that pass between devices that allow it")],
    )
    enable_drt: bool = flag(
        False,
        "Leaves a tensor on its device between two partitions that run there.",
        name="glow_enable_drt",
        aliases=["EnableDRT", "enable-DRT"],
        marks=[FlagScope("tensors that pass between partitions on one device that allows it")],
    )
    device_init_timeout_ms: UInt32 = flag(
        5000,
        "Milliseconds that the host waits for each device to start.",
        name="glow_device_init_timeout_ms",
        aliases=["DeviceInitTimeoutMs", "device_init_timeout_ms"],
        writable=False,
        needs=[DEVICE_FILE],
        marks=[
            FlagScope("devices that a device file marks as slow to start", where="this host"),
            Mark.SHAPES_HOST,
        ],
    )
    big_table_threshold_bytes: UInt64 = flag(
        104857600,
        "Embedding tables larger than this many bytes are placed first, by size and not by cost.",
        name="glow_partition_big_table_threshold_bytes",
        aliases=["BigTableThresholdBytes"],
        unit="B",
        needs=[on("sparsenn.enabled")],
        marks=[FlagScope("tables that would be placed otherwise by size")],
    )
    sanitize_inputs_percent: UInt32 = flag(
        0,
        "Percentage of runs whose lookup indices, lengths and offsets are checked before they start.",
        name="glow_enable_sanitize_inputs",
        aliases=["SanitizeInputsPercent"],
        maximum=100,
        marks=[FlagScope("embedding lookups")],
    )
    num_compilation_threads: UInt32 = flag(
        1,
        "Threads that compile a network's partitions.",
        name="glow_num_compilation_threads",
        aliases=["NumCompilationThreads"],
        minimum=1,
        marks=[FlagScope("a network that is in several partitions, or on several devices")],
    )
    device_file: str = flag(
        "",
        "A YAML file, in Glow's format, that lists the host's devices. It replaces their count and kind.",
        aliases=["load-device-configs"],
        marks=[FlagScope("every host", where="this host"), Mark.SHAPES_HOST, Mark.NAMES_FILE],
    )
    partition_file: str = flag(
        "",
        "A YAML file that says which nodes form each partition, and on which devices.",
        marks=[FlagScope("a model that is not partitioned yet"), Mark.NAMES_FILE],
    )
    max_plans: UInt32 = flag(
        64,
        "Most input shapes that a network keeps a plan for. The one that was used longest ago goes first.",
        minimum=1,
        marks=[FlagScope("more shapes of input than it keeps plans for", at_run=True)],
    )
    max_loop_trips: UInt64 = flag(
        1_000_000,
        "Most trips that a model's loops may make in one run, where values decide them. 0 sets no limit.",
        marks=[FlagScope("loops that run between compiled parts")],
    )
    seed: UInt64 = flag(
        0,
        "The seed of a model's random operators. Each run draws anew, in a sequence that the seed fixes.",
        marks=[FlagScope("random operators")],
    )
