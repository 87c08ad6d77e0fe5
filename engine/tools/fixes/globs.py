"""Naming a set of nodes in few words: by their operators, and by globs."""

import fnmatch
import glob
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, groupby

_FEW_NAMES = 4  # which are clearer as they are
_LAYER_NUMBER = re.compile(r"\d+(?=/)")
_NUMBER = re.compile(r"\d+")


def role_of(name: str) -> str:
    """What the name shares with that of the same node in the other layers."""
    if "/" not in name:
        return _NUMBER.sub("*", name)
    return _LAYER_NUMBER.sub("*", name, count=1)


def abbreviate(chosen: Sequence[str], others: Collection[str], operators: Mapping[str, str]) -> list[str]:
    """Words that stand for all the `chosen` nodes, and for none of the `others`."""
    if len(chosen) <= _FEW_NAMES:
        return list(chosen)
    meanings = {name: {name} for name in chosen}
    for operator in {operators.get(name) for name in chosen} - {operators.get(name) for name in others}:
        if operator and operator not in operators:
            meanings[operator] = {name for name in chosen if operators.get(name) == operator}
    for pattern in {pattern for name in chosen for pattern in _patterns(name, chosen, others)}:
        matched = fnmatch.filter(chosen, pattern)
        if len(matched) > 1 and not fnmatch.filter(others, pattern):
            meanings[pattern] = set(matched)

    words, left = list[str](), set(chosen)
    while left:
        words.append(
            min(meanings, key=lambda word: (-len(meanings[word] & left), len(word.removeprefix("*/")), word))
        )
        left -= meanings[words[-1]]
    for word in list(words):  # later ones may have made it needless
        if meanings[word] <= {name for other in words if other != word for name in meanings[other]}:
            words.remove(word)
    places = {name: place for place, name in enumerate(chosen)}
    return sorted(words, key=lambda word: min(map(places.__getitem__, meanings[word])))


def _patterns(name: str, chosen: Sequence[str], others: Collection[str]) -> Iterator[str]:
    parts = glob.escape(name).split("/")
    yield role_of(glob.escape(name))
    for start in range(1, len(parts)):
        yield "/".join(["*", *parts[start:]])
        if start < len(parts) - 1:  # which also takes in such as final_layer_norm
            yield "*" + "/".join(parts[start:])
    for start, end in combinations(range(1, len(parts)), 2):
        yield "/".join(["*", *parts[start:end], "*"])
    for place, part in enumerate(parts[:-1]):
        if not part[-1:].isdecimal():
            continue
        head = f"*/{part[:-1]}" if place else part[:-1]
        tails = ["/".join(parts[place + 1 :])]
        tails += ["/".join(["*", *parts[start:]]) for start in range(place + 2, len(parts))]
        for tail in tails:
            yield from _with_layers(head, tail, chosen, others)


def _with_layers(head: str, tail: str, chosen: Sequence[str], others: Collection[str]) -> Iterator[str]:
    """The pattern with all those last digits of a layer's number that leave the others out."""
    ours, theirs = (fnmatch.filter(names, f"{head}[0-9]/{tail}") for names in (chosen, others))
    patterns = {digit: f"{head}{digit}/{tail}" for digit in range(10)}
    digits = [
        digit
        for digit, pattern in patterns.items()
        if fnmatch.filter(ours, pattern) and not fnmatch.filter(theirs, pattern)
    ]
    if len(digits) > 1:
        yield f"{head}[{_spans(digits)}]/{tail}"


def _spans(digits: Sequence[int]) -> str:
    """Such as 0-357."""
    spans = []
    for _, run in groupby(enumerate(digits), key=lambda pair: pair[1] - pair[0]):
        texts = [str(digit) for _, digit in run]
        spans.append(f"{texts[0]}-{texts[-1]}" if len(texts) > 2 else "".join(texts))
    return "".join(spans)
