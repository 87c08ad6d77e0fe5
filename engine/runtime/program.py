"""A model under one configuration, with a plan for each shape that it has met."""

import weakref
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from itertools import count
from pathlib import Path

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.inert import Facts, Inert, answer_for, inert_flags, reasons
from glowcfg.engine.ir import Array
from glowcfg.engine.journal import Journal
from glowcfg.engine.onnx import Imported, ValuesNeeded
from glowcfg.engine.onnx.dag import SavedDag
from glowcfg.engine.precision import Precision
from glowcfg.engine.runtime import collector, dumps, saving, weights
from glowcfg.engine.runtime import inputs as gate
from glowcfg.engine.runtime.admission import gone
from glowcfg.engine.runtime.compilation import Compiler
from glowcfg.engine.runtime.devices import Device, available
from glowcfg.engine.runtime.lookups import find_lookups
from glowcfg.engine.runtime.machine import Machine
from glowcfg.engine.runtime.opening import Loader, open_for
from glowcfg.engine.runtime.plan import Plan
from glowcfg.engine.runtime.traces import TraceFiles
from glowcfg.errors import ModelError
from glowcfg.phrases import counted

_DEFAULT_MAX_PLANS = GlowConfig().runtime.max_plans


class Program:
    def __init__(
        self,
        machine: Machine,
        load: Loader,
        config: GlowConfig,
        folder: Path,
        name: str | None = None,
        static: Iterable[str] = (),
    ) -> None:
        self.machine, self.config, self.journal = machine, config, Journal(folder)
        self.compiler = Compiler(available(machine.devices, config, self.journal), config, self.journal)
        # Last, so that a wrong setting is refused before a long download.
        self.model = open_for(config, load, self.compiler.cards(name or ""), self.journal)
        self._precision = Precision(self.model, config, self.journal)
        self.name = self.model.name if name is None else name
        self.static = weights.static_types(self.model.inputs, static)
        self.static |= weights.static_types(self.model.inputs, self.model.static)
        self.specs = {key: spec for key, spec in self.model.inputs.items() if key not in self.static}
        self.is_provisioned = not (config.generic.skip_provisioning and config.onnxifi.save_dag)
        #: Whether a flag that did nothing is refused, or only warned of. None leaves it to the report.
        self.strict: bool | None = None
        self.latest: Plan | None = None
        self.bound: dict[str, ir.Type] = {}  # the inputs' types, if they were known ahead of any run
        self._plans: dict[Hashable, Plan] = {}
        self.deciding: tuple[str, ...] = ()  # the inputs whose values, too, choose the plan
        self._has_optional = any(spec.optional for spec in self.specs.values())
        self._weights: Mapping[str, Array] = {}
        self._clock = count(1)
        self._is_released = False
        self.traces = None
        if config.debug.dump_debug_traces:
            self.traces = TraceFiles(self.name, list(self.compiler.backends), config, self.journal)
            weakref.finalize(self, self.traces.flush)
        per_instance = config.generic.max_active_requests_per_instance
        self.account = machine.admission.open_account(self.name, per_instance, self.journal)

    @property
    def effects(self) -> dict[str, str]:
        return self.machine.effects | self.journal.effects

    def inert_flags(self) -> dict[str, Inert]:
        backends = [device.kind.name for device in self.machine.devices]
        return inert_flags(self.config, self.effects, Facts(backends, has_run=bool(self.account.succeeded)))

    def imported(self, types: Mapping[str, ir.Type], values: Mapping[str, Array]) -> Imported:
        """A fresh function, which no pass has seen."""
        imported = self.model.import_function({**types, **self.static}, values)
        imported.function.name = self.name
        weights.make_static(imported.function, self.static)
        return imported

    def compile_ahead(self, dims: Mapping[str, int] | None, loader: weights.Loader | None = None) -> None:
        """Compiles for the given sizes, or if the model leaves none open. Then pulls the static weights."""
        if dims is not None or gate.is_static(self.specs):
            self.bound = gate.bind(self.specs, dims or {})
            try:
                self._compile(self.bound, {})
            except ValuesNeeded:
                if dims is not None:
                    raise
        if self.is_provisioned:
            self._weights = weights.pull({} if loader is None else loader, self.static)
            for plan in self._plans.values():
                plan.hold(self._weights)

    def plan_for(self, arrays: Mapping[str, Array]) -> Plan:
        plan = self._plans.get(self._key([each.shape for each in arrays.values()], arrays, arrays))
        if plan is None:
            gate.check_shapes(self.specs, {name: array.shape for name, array in arrays.items()})
            plan = self._compile({name: ir.Type.of(array) for name, array in arrays.items()}, arrays)
        if plan is not self.latest:
            self.latest, plan.last_used = plan, next(self._clock)
        return plan

    def with_weights(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {**arrays, **self._weights}

    def refuse_requests(self) -> None:
        """From now on. It raises if the network has any."""
        self.machine.admission.close_account(self.account)

    def release(self) -> None:
        """Gives the devices' memory back, for good."""
        with self.machine.provisioning:
            self._is_released, self._plans, self._weights, self.latest = True, {}, {}, None
            self._charge([])
        self._shrink_arenas()
        if self.traces:
            self.traces.flush()

    def _key(self, shapes: list[ir.Dims], names: Iterable[str], values: Mapping[str, Array]) -> Hashable:
        if not (self.deciding or self._has_optional):
            return tuple(shapes)
        return *names, *shapes, *[(name, values[name].tobytes()) for name in self.deciding if name in values]

    def _compile(self, types: Mapping[str, ir.Type], values: Mapping[str, Array]) -> Plan:
        shapes = [each.dims for each in types.values()]
        with self.machine.provisioning, collector.paused():
            if self._is_released:
                raise gone(self.name)
            plan = self._plans.get(self._key(shapes, types, values))  # another thread may have been first
            if plan is None:
                function, deciding = self.imported(types, values)
                try:
                    plan = self._plan(function)
                except MemoryError:
                    raise ModelError(
                        "this machine has too little free memory to compile the model."
                    ) from None
                if self.strict is not None and self.latest is None:
                    settled = {key: why for key, why in self.inert_flags().items() if not why.awaits_run}
                    answer_for(reasons(settled), self.strict)
                if not deciding:
                    plan.signature = [(name, each.dtype, each.dims) for name, each in types.items()]
                self.deciding = tuple(dict.fromkeys([*self.deciding, *deciding]))
                self.machine.admission.set_instances(self.account, plan.instances)
                plan.last_used = next(self._clock)
                self._keep(self._plans | {self._key(shapes, types, values): plan})
            return plan

    def _plan(self, function: ir.Function) -> Plan:
        config, journal, lookups = self.config, self.journal, find_lookups(function)
        cards = self.compiler.cards(self.name)
        if isinstance(self.model, SavedDag):
            partitioned = self.compiler.adopt(self.model, cards)
        else:
            partitioned = self.compiler.partition(function, self._precision, cards)
        dumps.dump_partitions(partitioned.dag, config, journal, is_ahead_of_time=not self.is_provisioned)
        if config.onnxifi.save_dag:
            saving.save_as_flags_say(partitioned, config, journal)
        plan = Plan(partitioned, self.compiler, lookups)
        if not self.is_provisioned:
            journal.acted("generic.skip_provisioning", "stopped once the DAG was saved")
            plan.footprint = {}
            return plan
        if keep := config.generic.disable_free_compilation_resource:
            journal.acted(
                "generic.disable_free_compilation_resource", "kept the partitions for Network.save_dag"
            )
            plan.kept = partitioned
        if lookups and (percent := config.runtime.sanitize_inputs_percent):
            effect = f"checks the inputs of {counted(len(lookups), 'lookup')} in {percent}% of runs"
            journal.acted("runtime.sanitize_inputs_percent", effect)
        plan.load(self.compiler.compile(partitioned, keep=keep))
        plan.hold(self._weights)
        return plan

    def _keep(self, plans: dict[Hashable, Plan]) -> None:
        """Drops the plans that were used longest ago, until the others keep to the bound and fit."""
        limit, offered = self.config.runtime.max_plans, len(plans)
        if offered > min(limit, _DEFAULT_MAX_PLANS):
            self.journal.acted("runtime.max_plans", f"kept up to {counted(limit, 'plan')}")
        while len(plans) > limit or not self._charge(plans.values()):
            del plans[min(plans, key=lambda key: plans[key].last_used)]
        self._plans = plans  # only now, so that an interrupt leaves no plan that is not counted
        self.latest = max(plans.values(), key=lambda plan: plan.last_used, default=None)
        if len(plans) < offered:
            self._shrink_arenas()

    def _shrink_arenas(self) -> None:
        for device in self.compiler.backends:
            device.processor.fit_arena()

    def _charge(self, plans: Iterable[Plan]) -> bool:
        """Has the devices count the plans' memory, if it fits."""
        held: dict[Device, Counter[tuple[Hashable, int]]] = {
            each: Counter() for each in self.compiler.backends
        }
        for plan in plans:
            for device, tensors in plan.footprint.items():
                held[device] |= tensors
        needed = {each: sum(nbytes * copies for (_, nbytes), copies in held[each].items()) for each in held}
        if any(needed[each] > each.memory - each.used + each.holdings.get(self.name, 0) for each in held):
            return False
        for device, nbytes in needed.items():
            device.holdings[self.name] = nbytes
            if not nbytes:
                del device.holdings[self.name]
        return True
