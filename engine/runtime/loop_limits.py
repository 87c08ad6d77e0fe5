"""Stops a script's loop that would never end, or that would take all of the host's memory."""

from typing import NamedTuple

from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.memory import usable_memory
from glowcfg.errors import ModelError
from glowcfg.phrases import counted, size

MAX_LOOP_TRIPS = flag_key("runtime.max_loop_trips")


class LoopLimits(NamedTuple):
    trips: int  # of all the loops of one run, so that nesting does not multiply it; 0 for no limit
    nbytes: int  # that one loop carries and scans out

    @classmethod
    def of(cls, config: GlowConfig) -> "LoopLimits":
        """A loop gets half of the memory, since its results are copied once it has ended."""
        return cls(config.runtime.max_loop_trips, usable_memory() // 2)

    def __str__(self) -> str:
        if not self.trips:
            return "let the loops make any number of trips"
        return f"limited the loops of each run to {counted(self.trips, 'trip')}"

    def check_trips(self, trips: int) -> None:
        if self.trips and trips > self.trips:
            raise ModelError(
                f"the model's loops need more than {counted(self.trips, 'trip')} in one run. "
                "Check this one's trip count and condition. "
                f"If they are right, raise {MAX_LOOP_TRIPS}, or set it to 0 for no limit."
            )

    def check_memory(self, nbytes: int, trips: int) -> None:
        if nbytes > self.nbytes:
            raise ModelError(
                f"what it carries and scans out comes to {size(nbytes)} by trip {trips:,}, "
                f"but a loop may hold {size(self.nbytes)}, which is half of the memory. "
                "Check its trip count and condition."
            )
