"""The fewest nodes that must keep their precision."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from math import inf

from glowcfg.engine.diagnosis.baseline import Baseline
from glowcfg.engine.diagnosis.ranges import overflowed, ranges_by_node
from glowcfg.engine.onnx.identity import operator_types
from glowcfg.engine.precision.fp16 import FLOAT16_MAX
from glowcfg.engine.tools.fixes.globs import abbreviate, role_of
from glowcfg.engine.tools.fixes.ranking import Harm, rank
from glowcfg.engine.tools.fixes.trials import KEEP_FLOAT, KEEP_FP32, Changes, Trials, keeping
from glowcfg.engine.tools.narrow_nodes import choices_of
from glowcfg.errors import InputError

#: The margins for other inputs. A fix aims at this share of the allowed error,
AIM = 0.8
#: and spares float16 the values that are within this factor of its limit.
_HEADROOM = 2
_FEW_NODES = 24  # that are worth a trial each


class Keeper:
    """Sets of nodes are lists of the model's names for them."""

    def __init__(self, trials: Trials, base: Changes) -> None:
        """`base` is part of every change that is tried."""
        self._trials, self._base, self._config = trials, base, trials.config
        self._workload = workload = trials.criterion.workload
        choices, _ = choices_of(workload, self._config.replace(base))
        self._narrow = {each.name: each for each in choices.narrow}
        self._products = choices.merged_into_products
        self._operators = operator_types(workload.model)
        #: The largest magnitude that each node makes or reads, in any batch.
        self._peaks: dict[str, float] = {}
        self._largest_in: dict[str, str] = {}  # and that batch
        if self._config.fp16.convert_to_fp16:
            self._measure_ranges()
        self._order = list(dict.fromkeys([*self._peaks, *self._narrow, *sorted(choices.computing)]))
        self._large = [name for name, peak in self._peaks.items() if peak * _HEADROOM > FLOAT16_MAX]
        self.ranking: list[Harm] = []

    def for_range(self) -> list[str] | None:
        """The nodes whose values are too large for float16, if keeping them is enough."""
        if not self._large or self._excess(self._large) > 1:
            return None
        return self._without_harmless_overflow(self._large)

    def by_harm(self) -> list[str] | None:
        """The most harmful nodes, which may be all. None if even that does not pass."""
        names = [name for name in self._narrow if name not in self._large or self._narrow[name].is_quantized]
        if not names or self._excess([*self._large, *names]) > 1:
            return None
        self.ranking = rank(names, self._harm_of, self._trials.seconds_left / 2)
        ordered = [name for each in self.ranking for name in each.nodes]
        kept = ordered
        for aim in AIM, 1:
            count = self._shortest_prefix(ordered, aim)
            if count < len(ordered):
                kept = ordered[:count]
                break
        kept = self._without_spare([*self._large, *kept], ([name] for name in reversed(kept)))
        return self._without_harmless_overflow(kept, spared=set(kept) - set(self._large))

    def is_all(self, kept: Collection[str]) -> bool:
        return all(not set(each.origins).isdisjoint(kept) for each in self._narrow.values())

    def changes(self, kept: Sequence[str]) -> Changes:
        """In the fewest words that were seen to pass."""
        aim = self._aim_for(kept)
        for names in self._with_other_layers(kept), kept:
            if self._trials.excess(short := self._changes(names, abbreviated=True)) <= aim:
                return short
        return self._changes(kept)

    def _measure_ranges(self) -> None:
        for batch in self._workload.batches.readers:
            for name, *peaks in ranges_by_node(Baseline(self._workload.model, self._trials.batch(batch))):
                if max(peaks) >= self._peaks.get(name, 0):
                    self._peaks[name], self._largest_in[name] = max(peaks), batch

    def _harm_of(self, names: Sequence[str]) -> float:
        alone = {origin for name in names for origin in self._narrow[name].origins}
        return self._trials.excess_on_worst_batch(self._changes(set(self._order) - alone))

    def _shortest_prefix(self, ordered: Sequence[str], aim: float) -> int:
        def passes(count: int) -> bool:
            return self._excess([*self._large, *ordered[:count]]) <= aim

        return bisect_left(range(len(ordered)), True, key=passes)

    def _without_harmless_overflow(self, kept: list[str], spared: Collection[str] = ()) -> list[str]:
        """Some overflow does no harm, such as a mask's.

        Nodes that only come near the limit are the margin. They go only if their overflow would be harmless.
        """
        roles = self._by_role(name for name in kept if name not in spared and name in self._large)
        beyond = [name for names in roles for name in names if self._peaks[name] > FLOAT16_MAX]
        roles = [names for names in roles if not set(names).isdisjoint(beyond) or self._may_overflow(names)]
        roles.sort(key=self._products.isdisjoint)  # products first, since they cost most
        kept = self._without_spare(kept, roles)
        singles = [name for name in beyond if len(kept) <= _FEW_NODES or name in self._products]
        return self._without_spare(kept, ([name] for name in singles))

    def _may_overflow(self, names: Collection[str]) -> bool:
        """Whether the float32 graph passes with these nodes' large values taken for beyond the limit."""
        criterion, limit = self._trials.criterion, FLOAT16_MAX / _HEADROOM
        for batch_name in {self._largest_in[name] for name in names}:
            batch = self._trials.batch(batch_name)
            baseline = Baseline(self._workload.model, batch)
            given = overflowed(baseline, names, limit, limit if self._config.fp16.clip_to_fp16 else inf)
            try:
                outputs = baseline.outputs(given)
            except InputError:  # a wrong value has become an index
                return False
            expected = self._workload.expected(batch_name, batch)
            if criterion.excess_of(batch, outputs, expected, criterion.allowed("float16")) > AIM:
                return False
        return True

    def _without_spare(self, kept: list[str], parts: Iterable[Sequence[str]]) -> list[str]:
        """Drops each part in turn that can be. That may free one that could not be dropped before."""
        aim, pending = self._aim_for(kept), list(parts)
        while pending:
            needed: list[Sequence[str]] = []
            again: list[Sequence[str]] = []
            for part in pending:
                fewer = [name for name in kept if name not in part]
                if len(fewer) == len(kept) or not self._trials.has_time():
                    continue
                if self._excess(fewer) <= aim:
                    kept, again = fewer, list(needed)
                else:
                    needed.append(part)
            pending = [*again, *needed[len(again) :]] if again else []
        return kept

    def _with_other_layers(self, kept: Sequence[str]) -> list[str]:
        """A cheap node that is kept in most layers is kept in all, which shortens the list."""
        names = set(kept)
        for peers in self._by_role(name for name in self._peaks if name not in self._products):
            count = len(names.intersection(peers))
            if count > 2 and count * 2 >= len(peers):
                names.update(peers)
        return [name for name in self._order if name in names]

    @staticmethod
    def _by_role(names: Iterable[str]) -> list[list[str]]:
        roles: defaultdict[str, list[str]] = defaultdict(list)
        for name in names:
            roles[role_of(name)].append(name)
        return list(roles.values())

    def _aim_for(self, kept: Sequence[str]) -> float:
        return AIM if self._excess(kept) <= AIM else 1

    def _excess(self, kept: Sequence[str]) -> float:
        return self._trials.excess(self._changes(kept))

    def _quantized(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self._narrow and self._narrow[name].is_quantized]

    def _changes(self, kept: Collection[str], abbreviated: bool = False) -> Changes:
        chosen = set(kept)
        ordered = [name for name in self._order if name in chosen]
        lists = {
            KEEP_FP32: ordered if self._config.fp16.convert_to_fp16 else [],
            KEEP_FLOAT: self._quantized(ordered),
        }
        changes = dict(self._base)
        for key, names in lists.items():
            if abbreviated:
                names = abbreviate(names, set(self._order).difference(names), self._operators)
            changes |= keeping(self._config, key, names)
        return changes
