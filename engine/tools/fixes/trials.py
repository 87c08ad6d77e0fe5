"""Trying changes to a configuration that fails."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from math import inf
from time import perf_counter
from typing import TypeAlias

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.runtime import program_of
from glowcfg.engine.tools.accuracy import Criterion
from glowcfg.engine.tools.workload import Tensors
from glowcfg.errors import Error

Changes: TypeAlias = Mapping[str, object]

KEEP_FP32, KEEP_FLOAT = flag_key("fp16.keep_fp32"), flag_key("quantization.keep_float")


class Trials:
    def __init__(
        self, criterion: Criterion, config: GlowConfig, failing: Sequence[str], seconds: float
    ) -> None:
        """`failing` names the batches that fail under `config`, the worst first."""
        self.criterion, self.config = criterion, config
        self._batches = list(dict.fromkeys([*failing, *criterion.workload.batches.readers]))
        self._deadline = perf_counter() + seconds
        self._known: dict[GlowConfig, float] = {}
        #: Whether something was left untried for lack of time.
        self.was_cut_short = False

    @property
    def seconds_left(self) -> float:
        return self._deadline - perf_counter()

    def has_time(self) -> bool:
        self.was_cut_short |= self.seconds_left <= 0
        return self.seconds_left > 0

    def batch(self, name: str) -> Tensors:
        return self.criterion.batch(name, self.config)

    def excess(self, changes: Changes) -> float:
        """How many times the allowed error the outputs have. It stops at the first batch that fails."""
        try:
            config = self.config.replace(changes)
        except Error:
            return inf
        if config not in self._known:
            self._known[config] = inf  # if it is refused, as by a device that cannot run a node in float32
            with suppress(Error), self.criterion.workload.trial(config, compiled=False) as network:
                self._known[config] = self.criterion.excess(network, config, self._batches)
        return self._known[config]

    def excess_on_worst_batch(self, changes: Changes) -> float:
        """From a plan for just that batch's shapes, which is quicker to compile."""
        workload, config = self.criterion.workload, self.config.replace(changes)
        batch = self.batch(self._batches[0])
        with suppress(Error), workload.trial(config, compiled=False) as network:
            if not (program := program_of(network)).script:
                program.planner.specialize_for({name: ir.Type.of(array) for name, array in batch.items()})
            return self.criterion.excess(network, config, self._batches[:1])
        return inf


def keeping(config: GlowConfig, key: str, words: Collection[str]) -> dict[str, object]:
    """The change that adds words to one of the two lists."""
    listed = config.fp16.keep_fp32 if key == KEEP_FP32 else config.quantization.keep_float
    return {key: tuple(dict.fromkeys([*listed, *words]))} if words else {}
