"""Finding room on the cards for things of known sizes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glowcfg.engine.partition.cards import Card

_MAX_RETREATS = 2000  # an exhaustive search could take for ever


class Load(NamedTuple):
    nbytes: int
    candidates: Sequence[Card]  # best first


def pack(loads: Sequence[Load], *, spread: bool = False) -> list[Card] | None:
    """A card for each load, largest load first, going back on a choice that leads nowhere.

    With `spread`, a load shares a card only if no empty one will do.
    """
    order = sorted(range(len(loads)), key=lambda index: -loads[index].nbytes)
    room = {card: card.free for load in loads for card in load.candidates}
    if sum(load.nbytes for load in loads) > sum(room.values()):
        return None

    def choices(load: Load) -> Iterator[Card]:
        cards = sorted(load.candidates, key=lambda card: spread and room[card] < card.free)
        unlike = {(card.family, room[card]): card for card in reversed(cards)}.values()
        return iter([card for card in cards if card in unlike and room[card] >= load.nbytes])

    chosen: list[Card] = []
    untried: list[Iterator[Card]] = []
    retreats = 0
    while len(chosen) < len(order):
        load = loads[order[len(chosen)]]
        if len(untried) == len(chosen):
            untried.append(choices(load))
        if card := next(untried[-1], None):
            room[card] -= load.nbytes
            chosen.append(card)
        elif chosen and (retreats := retreats + 1) <= _MAX_RETREATS:
            untried.pop()
            card = chosen.pop()
            room[card] += loads[order[len(chosen)]].nbytes
        else:
            return None
    by_index = dict(zip(order, chosen, strict=True))
    return [by_index[index] for index in range(len(loads))]
