"""The errors for a model that does not fit, with a setting that was tried and would make it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from glowcfg.engine import ir, symbolic
from glowcfg.engine.memory import usable_memory
from glowcfg.engine.partition.cards import Card, is_mixed
from glowcfg.engine.partition.units import Tally, Units
from glowcfg.engine.symbolic import ceil_div
from glowcfg.errors import ModelError

_KIB = 1024
_MOST_DEVICES_TRIED = 64
_NEVER_STORED = (ir.Broadcast, ir.Splat, ir.Storage, ir.Save)


def largest_value(function: ir.Function) -> ir.Node | None:
    """Of those that a device must compute. They do not count as a partition's memory, but must fit."""
    values = (node for node in function if not isinstance(node, _NEVER_STORED))
    return max(values, key=lambda node: node.type.nbytes, default=None)


def largest_bytes(function: ir.Function) -> int:
    """The size of the `largest_value`, whichever that is for the sizes of a run."""
    sizes = (node.type.nbytes for node in function if not isinstance(node, _NEVER_STORED))
    return symbolic.larger(0, *{symbolic.identity(each): each for each in sizes}.values())


def memory_setting(cards: Sequence[Card], nbytes: int) -> str:
    flags = dict.fromkeys(card.backend.kind.memory_flag for card in cards)
    memory = usable_memory()
    unit = f"KiB, where this machine has only {memory // _KIB:,}" if nbytes > memory else "KiB"
    return " ".join(f"{flag}={ceil_div(nbytes, _KIB)}" for flag in flags) + f" ({unit})"


def room_on(card: Card) -> str:
    taken = f" free, of {card.memory:,}" if card.free < card.memory else ""
    return f"{card} has {card.free:,}{taken}"


def no_room_for(what: str, needed: int, card: Card) -> ModelError:
    setting = memory_setting([card], needed + card.memory - card.free)
    return ModelError(
        f"{what} needs {needed:,} bytes, but {room_on(card)}. {setting} would make room for it."
    )


def does_not_fit(units: Units, cards: Sequence[Card], fits: Callable[[Sequence[Card]], bool]) -> ModelError:
    roomiest = max(cards, key=lambda card: card.free)
    needs = {unit: Tally([unit]).nbytes for unit in units.order}
    unit = max(needs, key=lambda unit: (unit.weight_bytes > roomiest.free, needs[unit]))
    weights = unit.weight_bytes
    share = f" ({weights:,} of them for its weights)" if weights else ""
    total, value = Tally(units.order).nbytes, largest_value(units.function)
    if value and value.type.nbytes > roomiest.free >= weights:
        cause = f"{value.label} needs {value.type.nbytes:,} bytes for its result, but {room_on(roomiest)}."
    elif needs[unit] > roomiest.free:
        cause = f"{unit.node.label} needs {needs[unit]:,} bytes{share}, but {room_on(roomiest)}."
    else:
        room = (
            room_on(roomiest)
            if len(cards) == 1
            else f"no way was found to spread them over {_room_in(cards)}"
        )
        cause = (
            f"'{units.function.name}' needs {total:,} bytes for its weights, inputs and outputs, but {room}. "
            f"The most, {needs[unit]:,}, is for {unit.node.label}."
        )
    remedies = [memory_setting(cards, _least_memory(cards, fits))]
    if count := _fewest_devices(cards, fits):
        remedies.append(f"generic.num_devices={count}")
    return ModelError(f"{cause} {' or '.join(remedies)} would make the model fit.")


def _room_in(cards: Sequence[Card]) -> str:
    return f"the {sum(card.free for card in cards):,} that {len(cards)} devices have"


def _least_memory(cards: Sequence[Card], fits: Callable[[Sequence[Card]], bool]) -> int:
    def is_enough(kib: int) -> bool:
        return fits(
            [replace(card, free=card.free + kib * _KIB - card.memory, memory=kib * _KIB) for card in cards]
        )

    too_little, enough = 0, max(card.memory for card in cards) // _KIB + 1
    while not is_enough(enough):
        too_little, enough = enough, enough * 2
    while enough - too_little > 1:
        middle = (too_little + enough) // 2
        too_little, enough = (too_little, middle) if is_enough(middle) else (middle, enough)
    return enough * _KIB


def _fewest_devices(cards: Sequence[Card], fits: Callable[[Sequence[Card]], bool]) -> int | None:
    """None unless `generic.num_devices` is what decides the cards."""
    flags = cards[0].backend.config.runtime
    if is_mixed(cards) or flags.device_file or flags.available_devices:
        return None
    more = [*cards, *(replace(cards[0], free=cards[0].memory) for _ in range(_MOST_DEVICES_TRIED))]
    if not fits(more):
        return None
    return next(count for count in range(len(cards) + 1, len(more) + 1) if fits(more[:count]))
