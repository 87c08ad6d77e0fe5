"""What the runtime asks of a kind of device."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

from glowcfg.engine import ir, symbolic
from glowcfg.engine.backends.processor import Processor
from glowcfg.engine.flags import FlagKey, GlowConfig
from glowcfg.engine.ir import Array
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import PassRun, Target, specialize
from glowcfg.engine.passes.settings import Settings

_MIB, _GIB, _TERA = 2**20, 2**30, 2**40


class Performance(NamedTuple):
    """The figures behind modelled times. Rates are per second, and sizes in bytes."""

    sram_bytes: int = 256 * _MIB
    operations: float = 2.2 * _TERA
    dram_bandwidth: float = 110 * _GIB
    sram_bandwidth: float = 1024 * _GIB
    pcie_bandwidth: float = 16 * _GIB


class DeviceKind(NamedTuple):
    name: str
    memory_flag: FlagKey  # in KiB
    default_memory: int | None = None  # None for the machine's
    performance: Performance = Performance()
    timeout_flag: FlagKey | None = None  # it limits each run, in milliseconds
    takes_zero_memory: bool = False  # 0 in its memory flag means none, and not the default
    takes_bf16: bool = False  # it obeys `cpu.matmul_precision`
    shares_memory: bool = False  # it reads the caller's inputs where they are, and writes the outputs there
    cores: int = 0  # how many a partition may ask for; 0 if the device takes no such hint
    takes_varying_sizes: bool = False  # one plan may serve many shapes
    overlaps_runs: bool = False  # callers that wait for their results need not take turns


class Hints(NamedTuple):
    """What the partitioner asks of the device that compiles one partition."""

    cores: int = 0  # 0 leaves it to the device


NO_HINTS = Hints()


class StepCost(NamedTuple):
    """What a profile says of a step, apart from its time."""

    node: ir.Node
    kernel: str
    operations: int
    nbytes: int  # of the memory that it may touch; of a table, that is all of it


class Executable(Protocol):
    """A function, ready to run."""

    @property
    def numpy_nodes(self) -> Sequence[ir.Node]:
        """The nodes that fall back on NumPy, as no kernel covers them."""

    @property
    def steps(self) -> Sequence[StepCost]:
        """What a run does, in order."""

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The inputs have been checked. The outputs are new arrays, which the caller owns."""

    def time_steps(self, inputs: Mapping[str, Array]) -> list[float]:
        """Runs one step at a time, and gives the seconds that each took."""


Sizable: TypeAlias = Callable[[symbolic.Valuation], Executable]
"""A compiled function, which needs only its sizes to be ready."""


class DeviceBackend:
    """Compiles one network for one device. A device's networks share its `processor`.

    The runtime optimizes a function for `target` and partitions it. Each partition then goes through
    `transform` and `check` once. Each device that takes it calls `build` on a copy.
    """

    kind: ClassVar[DeviceKind]

    def __init__(
        self,
        config: GlowConfig,
        journal: Journal,
        processor: Processor | None = None,
        parameters: Mapping[str, str] | None = None,
    ) -> None:
        """`parameters` are those that the device file gives this device."""
        self.config, self.journal, self.parameters = config, journal, parameters or {}
        self.processor = processor or Processor(
            config.cpu.isa, config.cpu.threads, config.cpu.matmul_precision
        )

    @property
    def target(self) -> Target:
        """How graphs should be prepared for it."""
        raise NotImplementedError

    def why_unsupported(self, node: ir.Node) -> str | None:
        """Why the device cannot run the node as it stands, with the likely fix; None if it can."""
        return None

    def transform(self, function: ir.Function, *, parallelize: bool = True) -> list[PassRun]:
        """Edits a partition in ways that a saved DAG keeps, so it leaves only kinds that can be exported."""
        return []

    def check(self, function: ir.Function) -> None:
        """Refuses the first node that the device cannot run."""
        for node in function.in_order():
            if reason := self.why_unsupported(node):
                raise ir.GraphError(f"the {self.kind.name} device cannot run {node.label}: {reason}")

    def build(
        self, function: ir.Function, hints: Hints = NO_HINTS, settings: Settings | None = None
    ) -> tuple[Sizable, list[PassRun]]:
        """Runs the target's own passes on the function, and compiles it."""
        passes = specialize(function, self.config, self.target, self.journal, settings)
        return self.compile_varying(function, hints), passes

    def compile(self, function: ir.Function, hints: Hints = NO_HINTS) -> Executable:
        """For a function whose sizes are fixed."""
        raise NotImplementedError

    def compile_varying(self, function: ir.Function, hints: Hints = NO_HINTS) -> Sizable:
        """For any function. A backend whose `compile` is slow has a better way."""
        if symbolic.has_sizes():
            return lambda sizes: self.compile(ir.function_at_sizes(function, sizes), hints)
        executable = self.compile(function, hints)
        return lambda _: executable

    def describe(self, executable: Executable) -> Mapping[str, Any] | None:
        """The device's own form of a compiled function, as JSON can hold it."""
        return None

    def takes_partial(self, function: ir.Function, input: ir.Placeholder) -> bool:
        """Whether a short input may be sent as it is, without the host padding it."""
        return False

    def cores(self, hints: Hints) -> int:
        """How many cores a partition gets, which sets its threads and scales its modelled time. 0 is all."""
        return hints.cores

    def memory_override(self) -> int | None:
        """The capacity in bytes that a backend option gives. It counts when the memory flag gives none."""
        return None

    def allows(self, transfer: str) -> bool:
        """Whether the device takes part in `p2p` or in `drt` transfers."""
        return True
