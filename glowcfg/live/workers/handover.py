"""What a process hands to a worker that is no fork of it, and how the worker takes it."""

import os
from typing import TYPE_CHECKING, Any

from glowcfg.live.execution import execution, parents_name
from glowcfg.live.flags import PROGRAMS, LiveFlags, flags_named
from glowcfg.live.lock import LOCK

if TYPE_CHECKING:
    from glowcfg.live.parcel import Dumps

#: The lines at modules' top levels that have parsed or set flags: in this process, and in its parent.
_OWN_CALLS: set[tuple[str, int]] = set()
_PARENTS_CALLS: set[tuple[str, int]] = set()
#: The programs that were handed over. Holding them keeps those that this process has not made yet.
_HEIRS: list[LiveFlags[Any]] = []
_last_token = b""


class Handover:
    """The values of every program in the process, as the calling thread sees them now."""

    def __init__(self, dumps: "Dumps") -> None:
        from glowcfg.live.parcel import Holdings, Parcel  # late, since pickle is slow to import

        with LOCK:
            held = {
                identity: Holdings(
                    it.current(), it.arguments, it.sourcing, it.recipe, dict(it.set_by_python), it.ledger
                )
                for identity, it in list(PROGRAMS.items())
                if it.has_values
            }
            self.calls = _OWN_CALLS | _PARENTS_CALLS
        self.parcels: dict[str, Parcel] = {identity: Parcel(it, dumps) for identity, it in held.items()}
        self.token = os.urandom(8)


def receive(handover: Handover) -> None:
    global _last_token
    with LOCK:
        if handover.token == _last_token:
            return
        _last_token = handover.token
        _PARENTS_CALLS.update(handover.calls)
        _HEIRS[:] = {*_HEIRS, *map(flags_named, handover.parcels)}
        for flags in _HEIRS:
            flags.inherit(handover.parcels.get(flags.identity))


def repeats_parents_call() -> bool:
    """Whether a worker's call comes from a module's top level, where its parent made the same one.

    What the parent handed over holds that call's effect, and that of every later one.
    """
    module, line, _ = execution()
    if _last_token and module == "__main__":  # in a worker, this is what started it
        return False
    call = parents_name(module), line
    if module:
        _OWN_CALLS.add(call)
    return call in _PARENTS_CALLS
