"""Finds the plan for a request's inputs, and compiles one if none serves them."""

import warnings
import weakref
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from glowcfg import collector
from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.ir import Array, Dims
from glowcfg.engine.journal import Journal
from glowcfg.engine.onnx import Imported, Model
from glowcfg.engine.onnx.dag import SavedDag
from glowcfg.engine.precision import Precision
from glowcfg.engine.runtime.compiling import saved_dag, weights
from glowcfg.engine.runtime.compiling.compilation import CompiledModel, Compiler, Observer
from glowcfg.engine.runtime.compiling.generalizer import Generalized, Generalizer, Reach
from glowcfg.engine.runtime.holdings import DeviceHoldings
from glowcfg.engine.runtime.hosting.admission import gone
from glowcfg.engine.runtime.hosting.machine import Machine
from glowcfg.engine.runtime.plan import Binding, HostPlan, load
from glowcfg.engine.runtime.requests import inputs as gate
from glowcfg.engine.symbolic import Valuation
from glowcfg.errors import ModelError
from glowcfg.phrases import counted

_SKIP_PROVISIONING = flag_key("generic.skip_provisioning")
_MAX_PLANS = flag_key("runtime.max_plans")
_SANITIZE_INPUTS_PERCENT = flag_key("runtime.sanitize_inputs_percent")

_DEFAULT_MAX_PLANS = GlowConfig().runtime.max_plans
_COMPILES_TO_WARN = 8
_ODD_SIZES = "each mix of inputs with sizes of 0 and 1 has a plan of its own"
_MAX_TABLE_BYTES = 32 * 2**20  # of the bindings that are kept for later; one of a large image has megabytes


@dataclass(eq=False)
class Workshop:
    """What all the graphs of one network are compiled with. Most networks have just one."""

    name: str
    machine: Machine
    config: GlowConfig
    journal: Journal
    compiler: Compiler
    precision: Precision
    holdings: DeviceHoldings
    static: Mapping[str, ir.Type]
    accept: weakref.WeakMethod[Callable[[HostPlan], None]]  # is shown each new plan, and may refuse it
    weights: Mapping[str, Array] = field(default_factory=dict)
    is_released: bool = False
    compiles: int = 0
    #: Why the plans that there were did not serve, and how often.
    causes: Counter[str] = field(default_factory=Counter)
    has_warned: bool = False

    @property
    def is_provisioned(self) -> bool:
        return not (self.config.generic.skip_provisioning and self.config.onnxifi.save_dag)


class Planner:
    """Keeps one graph's plans, and the bindings that were made last."""

    def __init__(self, model: Model, workshop: Workshop, name: str) -> None:
        self.model, self._shop, self._name = model, workshop, name
        self._static = {name: each for name, each in workshop.static.items() if name in model.inputs}
        self._generalizer = Generalizer(model.inputs, workshop.journal, workshop.compiler.why_fixed())
        self._deciding: tuple[str, ...] = ()  # the inputs whose values, too, choose the binding
        self._plans: dict[HostPlan, Reach] = {}  # replaced, never changed, as any thread may be reading it
        self._bindings: OrderedDict[Hashable, Binding] = OrderedDict()
        self._limit = workshop.config.runtime.max_plans

    def imported(self, types: Mapping[str, ir.Type], values: Mapping[str, Array]) -> Imported:
        """A fresh function, which no pass has seen."""
        if self._shop.is_released:  # its weights are gone
            raise gone(self._shop.name)
        imported = self.model.import_function({**types, **self._static}, values)
        imported.function.name = self._name
        weights.make_static(imported.function, self._static)
        return imported

    @property
    def shaping(self) -> set[str]:
        """The inputs of which other values need another compile."""
        return {name for reach in self._plans.values() for name in reach.shaping}

    def specialize_for(self, types: Mapping[str, ir.Type]) -> None:
        """Gives these shapes a plan of their own. It must come before any compile."""
        self._generalizer.exact = {name: each.dims for name, each in types.items()}

    def binding_for(self, arrays: Mapping[str, Array]) -> Binding:
        shapes = {name: array.shape for name, array in arrays.items()}
        binding = self._bindings.get(self._key(shapes, arrays))
        if binding is None or binding.plan.is_dropped:
            binding = self._bind(shapes, arrays)
            if binding is None:
                gate.check_shapes(self.model.inputs, shapes)
                binding = self.compile({name: ir.Type.of(array) for name, array in arrays.items()}, arrays)
        binding.plan.last_used = next(self._shop.holdings.clock)
        return binding

    @collector.paused
    def compile(self, types: Mapping[str, ir.Type], values: Mapping[str, Array]) -> Binding:
        shop, shapes = self._shop, {name: each.dims for name, each in types.items()}
        with shop.machine.provisioning:
            if shop.is_released:
                raise gone(shop.name)
            if binding := self._bind(shapes, values):  # another thread may have been first
                return binding
            try:
                plan, reach, sizes = self._generalizer.compile(
                    types, values, lambda each: self._plan(each, values)
                )
                binding, plan.why_fixed = Binding(plan, sizes), reach.cause
            except MemoryError:
                raise ModelError("this machine has too little free memory to compile the model.") from None
            binding.planned_copies()  # which tells the journal what the flags for transfers did
            if accept := shop.accept():
                accept(plan)
            cause = self._cause(shapes, values)
            self._keep(plan, reach, sizes)
            self._remember(binding, shapes, values)
        self._count(cause)
        return binding

    @collector.paused
    def lower(
        self, types: Mapping[str, ir.Type], values: Mapping[str, Array], observer: Observer
    ) -> Generalized[CompiledModel]:
        """Compiles just as for a run, but for the observer to look at. Nothing is loaded or kept."""
        with self._shop.machine.provisioning:

            def work(each: Mapping[str, ir.Type]) -> CompiledModel:
                compiled = self._lowered(each, values, observer)
                self._shop.compiler.build(compiled, keep=True)  # a backend, too, may need a size fixed
                return compiled

            return self._generalizer.compile(types, values, work)

    def forget_dropped_plans(self) -> None:
        self._plans = {plan: reach for plan, reach in self._plans.items() if not plan.is_dropped}
        self._bindings = OrderedDict(
            each for each in list(self._bindings.items()) if not each[1].plan.is_dropped
        )

    def _key(self, shapes: Mapping[str, Dims], values: Mapping[str, Array]) -> Hashable:
        deciding = [(name, values[name].tobytes()) for name in self._deciding if name in values]
        return *shapes, *shapes.values(), *deciding

    def _bind(self, shapes: Mapping[str, Dims], values: Mapping[str, Array]) -> Binding | None:
        layout = self._generalizer.layout_of(shapes)
        for plan, reach in sorted(self._plans.items(), key=lambda each: -each[0].last_used):
            try:
                sizes = reach.sizes_for(shapes, values) if reach.layout == layout else None
            except MemoryError:
                raise ModelError("this machine has too little free memory to run the model.") from None
            if sizes and self._reserve(plan, sizes):
                return self._remember(Binding(plan, sizes), shapes, values)
        return None

    def _reserve(self, plan: HostPlan, sizes: Valuation) -> bool:
        """Whether the devices have the memory for these sizes, which is then counted."""
        shop, traffic = self._shop, plan.traffic_at(sizes)
        if all(nbytes <= plan.reserved.get(device, -1) for device, nbytes in traffic.items()):
            return not plan.is_dropped
        with shop.machine.provisioning:
            if plan.is_dropped or not shop.holdings.has_room(plan, traffic):
                return False
            shop.holdings.keep(plan, traffic)
            if any(each.is_dropped for each in self._plans):
                self.forget_dropped_plans()
            return True

    def _remember(self, binding: Binding, shapes: Mapping[str, Dims], values: Mapping[str, Array]) -> Binding:
        if not self._deciding:
            specs = self.model.inputs
            binding.signature = [(name, specs[name].dtype, dims) for name, dims in shapes.items()]
        bindings = self._bindings
        bindings[self._key(shapes, values)] = binding
        if len(bindings) > min(self._limit, _DEFAULT_MAX_PLANS):
            self._shop.journal.acted(_MAX_PLANS, f"kept up to {counted(self._limit, 'shape')} ready")
        nbytes = sum(each.table_bytes for each in list(bindings.values()))
        with suppress(KeyError):  # another thread was quicker
            while len(bindings) > (1 if nbytes > _MAX_TABLE_BYTES else self._limit):
                _, oldest = bindings.popitem(last=False)
                nbytes -= oldest.table_bytes
                self._forget(oldest)
        return binding

    def _forget(self, binding: Binding) -> None:
        """Gives back the memory that only this binding needed."""
        plan = binding.plan
        if binding.traffic != plan.reserved:
            return
        with self._shop.machine.provisioning:
            others = [each.traffic for each in list(self._bindings.values()) if each.plan is plan]
            traffic = {device: max((each[device] for each in others), default=0) for device in plan.reserved}
            if traffic != plan.reserved and not plan.is_dropped:
                self._shop.holdings.shrink(plan, traffic)

    def _lowered(
        self, types: Mapping[str, ir.Type], values: Mapping[str, Array], observer: Observer
    ) -> CompiledModel:
        shop = self._shop
        function, deciding = self.imported(types, values)
        self._deciding = tuple(dict.fromkeys([*self._deciding, *deciding]))
        cards = shop.compiler.cards(shop.name)
        if isinstance(self.model, SavedDag):
            return shop.compiler.adopt(self.model, function, cards, observer)
        return shop.compiler.lower(function, shop.precision, cards, observer)

    def _plan(self, types: Mapping[str, ir.Type], values: Mapping[str, Array]) -> HostPlan:
        shop = self._shop
        config, journal = shop.config, shop.journal
        compiled = self._lowered(types, values, shop.compiler.dumps)
        if config.onnxifi.save_dag:
            saved_dag.save_as_flags_say(compiled, config, journal)
        if not shop.is_provisioned:
            journal.acted(_SKIP_PROVISIONING, "stopped once the DAG was saved")
            return HostPlan(compiled, shop.compiler, takes_memory=False)
        if compiled.lookups and (percent := config.runtime.sanitize_inputs_percent):
            effect = f"checks the inputs of {counted(len(compiled.lookups), 'lookup')} in {percent}% of runs"
            journal.acted(_SANITIZE_INPUTS_PERCENT, effect)
        plan = load(compiled, shop.compiler)
        plan.hold(shop.weights)
        return plan

    def _keep(self, plan: HostPlan, reach: Reach, sizes: Valuation) -> None:
        shop = self._shop
        by_age = sorted(
            (each for each in self._plans if not each.is_dropped), key=lambda each: each.last_used
        )
        if len(by_age) >= min(self._limit, _DEFAULT_MAX_PLANS):
            shop.journal.acted(_MAX_PLANS, f"kept up to {counted(self._limit, 'plan')}")
        # Listed first, so that an interrupt leaves no memory counted for a plan that nobody can find.
        self._plans = {**self._plans, plan: reach}
        shop.holdings.keep(plan, plan.traffic_at(sizes), by_age[: max(len(by_age) + 1 - self._limit, 0)])
        self.forget_dropped_plans()

    def _cause(self, shapes: Mapping[str, Dims], values: Mapping[str, Array]) -> str:
        """Why the plans so far do not serve these inputs. Empty if that is only to be expected."""
        layout = self._generalizer.layout_of(shapes)
        alike = [plan for plan, reach in self._plans.items() if reach.layout == layout]
        latest = max(alike, key=lambda plan: plan.last_used, default=None)
        cause = self._plans[latest].objection(shapes, values) if latest else ""
        return cause or (_ODD_SIZES if len(alike) >= _COMPILES_TO_WARN else "")

    def _count(self, cause: str) -> None:
        shop = self._shop
        shop.compiles += 1
        if cause and (cause in shop.causes or len(shop.causes) < _DEFAULT_MAX_PLANS):
            shop.causes[cause] += 1
        if shop.causes.total() >= _COMPILES_TO_WARN and not shop.has_warned:
            shop.has_warned = True
            [(commonest, _)] = shop.causes.most_common(1)
            warnings.warn(
                f"'{shop.name}' has been compiled {shop.compiles} times, as {commonest}. That is slow, "
                "so give it fewer different shapes if you can. The report's `recompiles` has the counts.",
                RuntimeWarning,
                stacklevel=2,
            )
