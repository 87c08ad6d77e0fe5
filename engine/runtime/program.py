"""A model under one configuration, on one host."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.forks import cached_property
from glowcfg.engine.inert_flags import Facts, Inert, inert_flags, reasons
from glowcfg.engine.ir import Array
from glowcfg.engine.journal import Journal
from glowcfg.engine.onnx import ValuesNeeded
from glowcfg.engine.onnx.random_keys import KEY_TYPE
from glowcfg.engine.onnx.scripts import ModelScript, Segment, script_for
from glowcfg.engine.precision import Precision
from glowcfg.engine.runtime.compiling import weights
from glowcfg.engine.runtime.compiling.compilation import Compiler
from glowcfg.engine.runtime.compiling.model_loader import Loader, open_for
from glowcfg.engine.runtime.holdings import DeviceHoldings
from glowcfg.engine.runtime.hosting.devices import available
from glowcfg.engine.runtime.hosting.machine import Machine
from glowcfg.engine.runtime.hosting.traces import TraceFiles
from glowcfg.engine.runtime.loop_limits import MAX_LOOP_TRIPS, LoopLimits
from glowcfg.engine.runtime.plan import Binding, HostPlan
from glowcfg.engine.runtime.planner import Planner, Workshop
from glowcfg.engine.runtime.requests import inputs as gate
from glowcfg.engine.runtime.script_runner import Tensors, run_script
from glowcfg.reads.verdict import answer_for

_RUNTIME_SEED = flag_key("runtime.seed")
#: What becomes of a flag that was set and did nothing. The report names it in any case.
OnInert: TypeAlias = Literal["error", "warning", "report"]


class Performed(NamedTuple):
    """What a script did for one request."""

    bindings: Sequence[Binding]
    inputs: Mapping[str, ir.Type]
    outputs: Mapping[str, ir.Type]


class ModelProgram:
    def __init__(
        self,
        machine: Machine,
        load: Loader,
        config: GlowConfig,
        journal: Journal,
        on_inert: OnInert,
        name: str | None = None,
        static: Iterable[str] = (),
    ) -> None:
        self.machine, self.config, self.journal = machine, config, journal
        self.compiler = Compiler(available(machine.devices, config, self.journal), config, self.journal)
        # Last, so that a wrong setting is refused before a long download.
        self.model = open_for(config, load, self.compiler.cards(name or ""), self.journal)
        self.name = self.model.name if name is None else name
        self.static = weights.static_types(self.model.inputs, static)
        self.static |= weights.static_types(self.model.inputs, self.model.static)
        self.specs = {key: spec for key, spec in self.model.inputs.items() if key not in self.static}
        if ir.RANDOM_KEY in self.specs:
            self.journal.acted(_RUNTIME_SEED, "decided the draws of the random operators")
        self.workshop = Workshop(
            self.name,
            machine,
            config,
            self.journal,
            self.compiler,
            Precision(self.model, config, self.journal),
            DeviceHoldings(self.name, self.compiler.backends),
            self.static,
            weakref.WeakMethod(self._accept),
        )
        self.planner = Planner(self.model, self.workshop, self.name)
        self.script = self._script()
        if self.script and self.script.has_loops:
            self.journal.acted(MAX_LOOP_TRIPS, str(self.loop_limits))
        steps = self.script.all_steps() if self.script else []
        self.planners = {
            each: Planner(each.model, self.workshop, f"{self.name}_{each.model.name}")
            for each in steps
            if isinstance(each, Segment)
        }
        self._on_inert, self._has_answered = on_inert, False
        self.latest: Binding | None = None  # unless it has a script
        self.performed: Performed | None = None  # if it has one
        self.bound: dict[str, ir.Type] = {}  # the inputs' types, if they were known ahead of any run
        self.traces = None
        if config.debug.dump_debug_traces:
            self.traces = TraceFiles(self.name, list(self.compiler.backends), config, self.journal)
            weakref.finalize(self, self.traces.flush)
        per_instance = config.generic.max_active_requests_per_instance
        self.account = machine.admission.open_account(self.name, per_instance, self.journal)

    @cached_property
    def loop_limits(self) -> LoopLimits:
        """Only a script needs them, and finding the memory reads files."""
        return LoopLimits.of(self.config)

    @property
    def effects(self) -> dict[str, str]:
        return self.machine.effects | self.journal.effects

    def inert_flags(self) -> dict[str, Inert]:
        backends = [device.kind.name for device in self.machine.devices]
        return inert_flags(self.config, self.effects, Facts(backends, has_run=bool(self.account.succeeded)))

    def compile_ahead(self, dims: Mapping[str, int] | None, loader: weights.Loader | None = None) -> None:
        """Compiles for the given sizes, or if the model leaves none open. Then pulls the static weights."""
        if dims is not None or gate.is_static(self.specs):
            self.bound = gate.bind(self.specs, dims or {})
            if ir.RANDOM_KEY in self.specs:
                self.bound[ir.RANDOM_KEY] = KEY_TYPE
            try:
                self._compile_what_is_known()
            except ValuesNeeded:
                if dims is not None:
                    raise
        if self.workshop.is_provisioned:
            self.workshop.weights = weights.pull({} if loader is None else loader, self.static)
            for plan in self.workshop.holdings.plans:
                plan.hold(self.workshop.weights)

    def binding_for(self, arrays: Mapping[str, Array]) -> Binding:
        self.latest = binding = self.planner.binding_for(arrays)
        return binding

    def perform(self, arrays: Mapping[str, Array], run: Callable[[Binding, Tensors], Tensors]) -> Tensors:
        """Takes checked inputs through the script, if there is one. `run` is called for each segment."""
        if not self.script:
            return run(self.binding_for(arrays), dict(arrays))
        bindings: dict[Segment, Binding] = {}

        def run_segment(segment: Segment, tensors: Tensors) -> Tensors:
            bindings[segment] = binding = self.planners[segment].binding_for(tensors)
            return run(binding, tensors)

        outputs = run_script(self.script, arrays, run_segment, self.loop_limits)
        types = ({name: ir.Type.of(array) for name, array in ends.items()} for ends in (arrays, outputs))
        self.performed = Performed(list(bindings.values()), *types)
        self._answer_for_flags()
        return outputs

    def refuse_requests(self) -> None:
        """From now on. It raises if the network has any."""
        self.machine.admission.close_account(self.account)

    def release(self) -> None:
        """Gives the devices' memory back, for good."""
        planners = self.planner, *self.planners.values()
        with self.machine.provisioning:
            self.workshop.is_released, self.workshop.weights, self.latest = True, {}, None
            self.workshop.holdings.release()
            self.performed = None
            for planner in planners:
                planner.forget_dropped_plans()
        if self.traces:
            self.traces.flush()
        for planner in planners:
            planner.model.discard_weights()

    def _script(self) -> ModelScript | None:
        """None if the model needs no cut, or if the settings speak of its function as a whole."""
        if self.compiler.why_fixed() or self.config.runtime.partition_file:
            return None
        script = script_for(self.model, self.static)
        if script is None or not self.workshop.precision.suits_parts():
            return None
        # A profile has no range for what a loop carries round, but it has for each trip that is unrolled.
        return None if script.has_loops and self.config.quantization.load_profile else script

    def _compile_what_is_known(self) -> None:
        if not self.script:
            self.planner.specialize_for(self.bound)
            self.latest = self.planner.compile(self.bound, {})
        elif isinstance(first := self.script.steps[0], Segment):
            types = {name: self.bound[name] for name in first.model.inputs if name in self.bound}
            self.performed = Performed([self.planners[first].compile(types, {})], self.bound, {})

    def _accept(self, plan: HostPlan) -> None:
        if not self.script:  # else a flag may yet act on another segment
            self._answer_for_flags()
        self.machine.admission.set_instances(self.account, plan.instances)

    def _answer_for_flags(self) -> None:
        if self._on_inert != "report" and not self._has_answered:
            settled = {key: why for key, why in self.inert_flags().items() if not why.awaits_run}
            answer_for(reasons(settled), self._on_inert == "error")
            self._has_answered = True
