"""What the runtime asks of a kind of device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.ir import Array
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import PassRun, Target

if TYPE_CHECKING:
    from glowcfg.engine.backends.cpu.plan import StepCost
    from glowcfg.engine.backends.cpu.processor import Processor

_MIB, _GIB, _TERA = 2**20, 2**30, 2**40


@dataclass(frozen=True)
class Performance:
    """The figures behind modelled times. Rates are per second, and sizes in bytes."""

    sram_bytes: int = 256 * _MIB
    operations: float = 2.2 * _TERA
    dram_bandwidth: float = 110 * _GIB
    sram_bandwidth: float = 1024 * _GIB
    pcie_bandwidth: float = 16 * _GIB


@dataclass(frozen=True)
class DeviceKind:
    name: str
    memory_flag: str  # its key; the flag is in KiB
    default_memory: int | None = None  # None for the machine's
    performance: Performance = Performance()
    timeout_flag: str = ""  # the key of a flag that limits each run, in milliseconds
    shares_memory: bool = False  # it reads the caller's inputs where they are, and writes the outputs there
    cores: int = 0  # how many a partition may ask for; 0 if the device takes no such hint


@dataclass(frozen=True)
class Hints:
    """What the partitioner asks of the device that compiles one partition."""

    cores: int = 0  # 0 leaves it to the device


NO_HINTS = Hints()


class Executable(Protocol):
    """A function, ready to run."""

    @property
    def numpy_nodes(self) -> Sequence[ir.Node]:
        """The nodes that fall back on NumPy, as no kernel covers them."""

    @property
    def steps(self) -> Sequence["StepCost"]:
        """What a run does, in order."""

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The inputs have been checked. The outputs are new arrays, which the caller owns."""

    def time_steps(self, inputs: Mapping[str, Array]) -> list[float]:
        """Runs one step at a time, and gives the seconds that each took."""


class Backend:
    """Compiles one network for one device. A device's networks share its `processor`.

    For each set of input shapes, the runtime optimizes the function for `target` and partitions it. Each
    partition then goes through `transform` and `check` once. Each device that takes it runs the target's own
    passes on a copy, and compiles that.
    """

    kind: ClassVar[DeviceKind]

    def __init__(
        self,
        config: GlowConfig,
        journal: Journal,
        processor: "Processor | None" = None,
        parameters: Mapping[str, str] | None = None,
    ) -> None:
        """`parameters` are those that the device file gives this device."""
        from glowcfg.engine.backends.cpu.processor import Processor  # that package imports this module

        self.config, self.journal, self.parameters = config, journal, parameters or {}
        self.processor = processor or Processor(
            config.cpu.isa, config.cpu.threads, config.cpu.matmul_precision
        )

    @property
    def target(self) -> Target:
        """How graphs should be prepared for it."""
        raise NotImplementedError

    def refusal(self, node: ir.Node) -> str | None:
        """Why the device cannot run the node as it stands, with the likely fix; None if it can."""
        return None

    def transform(self, function: ir.Function, *, parallelize: bool = True) -> list[PassRun]:
        """Edits a partition in ways that a saved DAG keeps, so it leaves only kinds that can be exported."""
        return []

    def check(self, function: ir.Function) -> None:
        """Refuses the first node that the device cannot run."""
        for node in function.in_order():
            if reason := self.refusal(node):
                raise ir.GraphError(f"the {self.kind.name} device cannot run {node.label}: {reason}")

    def compile(self, function: ir.Function, hints: Hints = NO_HINTS) -> Executable:
        raise NotImplementedError

    def describe(self, executable: Executable) -> Mapping[str, Any] | None:
        """The device's own form of a compiled function, as JSON can hold it."""
        return None

    def takes_partial(self, function: ir.Function, input: ir.Placeholder) -> bool:
        """Whether a short input may be sent as it is, without the host padding it."""
        return False

    def cores(self, hints: Hints) -> int:
        """How many cores a partition gets, which scales its modelled time. 0 is all."""
        return hints.cores

    def memory_override(self) -> int | None:
        """The capacity in bytes that a backend option gives. It counts when the memory flag gives none."""
        return None

    def allows(self, transfer: str) -> bool:
        """Whether the device takes part in `p2p` or in `drt` transfers."""
        return True
