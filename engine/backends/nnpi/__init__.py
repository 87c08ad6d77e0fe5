"""The emulated NNPI card. A function is imported into the device's own network, and that is what runs."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.backends.accelerator import Accelerator
from glowcfg.engine.backends.backend import NO_HINTS, DeviceKind, Executable, Hints
from glowcfg.engine.backends.expansions import is_product
from glowcfg.engine.backends.nnpi import dumps, support
from glowcfg.engine.backends.nnpi.chunks import split_nodes, would_split
from glowcfg.engine.backends.nnpi.custom_kernels import IaLibrary
from glowcfg.engine.backends.nnpi.execution import LoadedNetwork
from glowcfg.engine.backends.nnpi.importer import NnpiImporter
from glowcfg.engine.backends.nnpi.options import CORES, NnpiOptions
from glowcfg.engine.backends.nnpi.transforms import JOINING_PASSES, TRANSFORMS, device_pipeline
from glowcfg.engine.flags import flag_key
from glowcfg.engine.forks import cached_property
from glowcfg.engine.ir import Node
from glowcfg.engine.passes import PassRun, Target, check_settings
from glowcfg.engine.passes.driver import PASSES, Context
from glowcfg.engine.passes.manager import PassManager
from glowcfg.engine.passes.stages import common_stages
from glowcfg.phrases import counted

_DAG_OPTIMIZER_ENABLED = flag_key("dag_optimizer.enabled")
_ACCEPT_UNARY_SLS = flag_key("nnpi.accept_unary_sls")
_DISABLE_TRANSFORMS = flag_key("nnpi.disable_transforms")
_ENABLE_CUSTOM_IA_KERNELS = flag_key("nnpi.enable_custom_ia_kernels")
_LOWER_ALL_BATCH_MATMUL = flag_key("nnpi.lower_all_batch_matmul")


class NnpiBackend(Accelerator):
    kind = DeviceKind(
        "NNPI",
        flag_key("runtime.nnpi_memory"),
        16 * 2**30,
        timeout_flag=flag_key("runtime.nnpi_timeout_ms"),
        cores=CORES,
    )
    element_kinds = support.ELEMENT_KINDS
    operators = support.OPERATORS

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.flags = self.config.nnpi
        self.options = NnpiOptions.read(self.config.generic.backend_options(), self.journal)
        path = self.flags.injected_ia_op_kernel_path
        self.library = IaLibrary(path) if path and self.flags.enable_custom_ia_kernels else None

    @cached_property
    def target(self) -> Target:
        return Target(
            self.kind.name,
            lambda node: self.lacks(node) and not self._has_ia_kernel(node),
            computes_in_float16=True,
        )

    def _has_ia_kernel(self, node: Node) -> bool:
        if not (self.library and node.operands):
            return False
        can_hold = all(each.type.kind in self.element_kinds for each in (node, *node.operands))
        return can_hold and self.library.kernel_for(node.kind, node.operands[0].type.kind) is not None

    def objection(self, node: Node) -> str | None:
        if isinstance(node, ir.Storage):
            return None
        if self._has_ia_kernel(node):
            return support.broken_tensor_limit(node)
        if support.is_unary_sls(node) and not self.flags.accept_unary_sls:
            return "it declines tables of one column, which are slow. Set nnpi.accept_unary_sls=true."
        if support.is_ia_cast(node) and not self.flags.enable_custom_ia_kernels:
            return support.ia_cast_objection(node)
        return (
            super().objection(node)
            or support.broken_tensor_limit(node)
            or support.broken_operator_limit(node)
        )

    def explained(self, node: Node, objection: str) -> str:
        if not (self.flags.disable_transforms and self.runs_if_lowered(node, super().needs_lowering)):
            return objection
        self.journal.acted(_DISABLE_TRANSFORMS, "kept the device from taking nodes that it would lower")
        return f"only its transforms lower one on {node.operands[0].type}. Set nnpi.disable_transforms=false."

    def needs_lowering(self, node: Node) -> bool:
        """The transforms see to the operators that the device has, but not at the node's precision."""
        if isinstance(node, ir.Convolution) and not self._has_ia_kernel(node):
            return support.is_dilated(node) or is_product(node)
        if isinstance(node, ir.Bags):
            return False  # its weighted form has the same limits
        is_transform = type(node) in self.operators
        return super().needs_lowering(node) and not (is_transform and self.flags.disable_transforms)

    def transform(self, function: ir.Function, *, parallelize: bool = True) -> list[PassRun]:
        context = Context(function, self.config, self.journal, self.target)
        settings = check_settings(self.config, self.target)
        earlier = sum(len(stage.pipeline) for stage in common_stages(settings.main, self.config))
        manager = PassManager(context, settings, entries_before=earlier)
        pipeline = device_pipeline(settings.main)
        runs = self._transforms(context)
        manager.run(self.kind.name, pipeline)
        runs.append(self.lower(function, self.needs_lowering))  # passes may make kinds that the device lacks
        if parallelize and split_nodes(function, self.config, self.options):
            manager.run("NNPI after splitting", pipeline.without(*JOINING_PASSES))
            runs.append(self.lower(function, self.needs_lowering))
        elif not parallelize and would_split(function, self.config, self.options):
            self.journal.acted(_DAG_OPTIMIZER_ENABLED, "kept the NNPI device from splitting nodes itself")
        return [*runs[:-1], *manager.finish("NNPI_compilation_log"), runs[-1]]

    def _transforms(self, context: Context) -> list[PassRun]:
        function, products = context.function, context.function.of_kind(ir.BatchMatMul)
        lowers_all = self.flags.lower_all_batch_matmul
        if self.flags.disable_transforms:
            if PASSES[TRANSFORMS].may_fire(context) or (lowers_all and products):
                self.journal.acted(_DISABLE_TRANSFORMS, "left out the device's own rewrites")
            return [self.lower(function, self.needs_lowering)]
        if lowers_all and (count := sum(not self.objection(node) for node in products)):
            self.journal.acted(_LOWER_ALL_BATCH_MATMUL, f"lowered {count} that the device supports")
        return [
            self.apply(function, [TRANSFORMS]),
            self.lower(
                function,
                lambda node: self.needs_lowering(node) or (lowers_all and isinstance(node, ir.BatchMatMul)),
            ),
        ]

    def compile(self, function: ir.Function, hints: Hints = NO_HINTS) -> LoadedNetwork:
        self.check(function)
        flags, options = self.flags, self.options
        if flags.use_per_partition_icet_config:
            options = options.for_partition(function.name)
        network = NnpiImporter(flags, options, self.library).import_function(function)
        network.cores = self.cores(hints) or CORES
        loaded = LoadedNetwork(network, self.library, partial(self.on_kernels, cores=self.cores(hints)))
        if any(map(support.is_unary_sls, function)):
            self.journal.acted(_ACCEPT_UNARY_SLS, "took lookups in tables of one column")
        if any(map(support.is_ia_cast, function)):
            self.journal.acted(_ENABLE_CUSTOM_IA_KERNELS, "took the casts that need an IA kernel")
        dumps.log(network, options)
        dumps.write_compiled(network, options, by_flag=flags.dump_compiler_data)
        if flags.dump_custom_kernel_files:
            dumps.write_custom_kernels(network, self.library, self.journal)
        return loaded

    def describe(self, executable: Executable) -> Mapping[str, Any] | None:
        return executable.network.to_json() if isinstance(executable, LoadedNetwork) else None

    def takes_partial(self, function: ir.Function, input: ir.Placeholder) -> bool:
        """Only the indices and weights of lookups, which read no further than their bags reach."""
        return all(
            isinstance(user, ir.Bags)
            and not isinstance(user, ir.RowwiseQuantizedSparseLengthsWeightedSum)
            and input not in (user.data, user.bounds)
            for user in function.users(input)
        )

    def cores(self, hints: Hints) -> int:
        limit: int = self.options["NNPI_IceCores"]
        if hints.cores or limit < 0:
            return hints.cores
        if limit < CORES:
            self.options.acted("NNPI_IceCores", f"ran each partition on up to {counted(limit, 'core')}")
        return limit

    def memory_override(self) -> int | None:
        kibibytes: int = self.options["NNPI_DeviceMemory"]
        if kibibytes and not self.config.runtime.nnpi_memory:
            self.options.acted("NNPI_DeviceMemory", f"gave the device {kibibytes:,} KiB")
        return kibibytes * 1024 or None

    def allows(self, transfer: str) -> bool:
        key = f"NNPI_Disable{transfer.upper()}"
        if self.options[key] and getattr(self.config.runtime, f"enable_{transfer}"):
            self.options.acted(key, "copied tensors through the host")
        return not self.options[key]
