"""The settings that can matter for a model, a device and an objective."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

from glowcfg.engine import ir
from glowcfg.engine.backends.processor import supported_isas
from glowcfg.engine.flags import FLAGS, GlowConfig, flag_key, marked
from glowcfg.engine.flags.marks import Mark
from glowcfg.host import usable_cores
from glowcfg.reads.prerequisites import unmet_needs

_CPU_ISA = flag_key("cpu.isa")
_MATMUL_PRECISION = flag_key("cpu.matmul_precision")
_CPU_THREADS = flag_key("cpu.threads")
_CLIP_TO_FP16 = flag_key("fp16.clip_to_fp16")
_CONVERT_FUSED_SCALE_OFFSET_TO_FP16 = flag_key("fp16.convert_fused_scale_offset_to_fp16")
_CONVERT_TO_FP16 = flag_key("fp16.convert_to_fp16")
_NUM_DEVICES = flag_key("generic.num_devices")
_SATURATE_HOST = flag_key("generic.saturate_host")
_SINK_TANH_BELOW_CONCAT = flag_key("generic.sink_tanh_below_concat")
_NUM_PARALLEL_CHUNKS = flag_key("nnpi.num_parallel_chunks")
_QUANTIZATION_CHANNELWISE = flag_key("quantization.channelwise")
_QUANTIZATION_DYNAMIC = flag_key("quantization.dynamic")
_QUANTIZATION_ROWWISE = flag_key("quantization.rowwise")
_QUANTIZATION_TABLES = flag_key("quantization.tables")
_QUANTIZATION_WEIGHTS = flag_key("quantization.weights")

Objective: TypeAlias = Literal["latency", "throughput", "memory"]
Changes: TypeAlias = Mapping[str, object]
#: The alternatives for one decision. The first is always to change nothing.
Knob: TypeAlias = Sequence[Changes]

PROFILE_FLAG = flag_key("quantization.load_profile")
#: Those that give up precision.
LOSSY_FLAGS = set(marked(Mark.LOSES_PRECISION))


def knobs_for(
    function: ir.Function,
    config: GlowConfig,
    objective: Objective,
    fixed: Collection[str],
    profile: str | None,
) -> list[Knob]:
    """The most promising come first. `profile` is where a quantization profile can be, if one can be made."""
    knobs: list[Knob] = []
    for alternatives in _alternatives(function, objective, profile):
        free = [each for each in alternatives if not any(key in fixed for key in each)]
        if free := [each for each in free if any(config[key] != value for key, value in each.items())]:
            knobs.append([{}, *free])
    return knobs


def combined(config: GlowConfig, parts: Sequence[Changes], backends: Sequence[str]) -> Changes | None:
    """The changes together, or None if one of them could then do nothing."""
    changes = {key: value for part in parts for key, value in part.items()}
    changed = config.replace(changes)
    if _NUM_DEVICES in changes:
        backends = [backends[0]] * changed.generic.num_devices
    return None if any(unmet_needs(changed, FLAGS[key], backends) for key in changes) else changes


def _alternatives(
    function: ir.Function, objective: Objective, profile: str | None
) -> Iterator[list[Changes]]:
    def has(*kinds: type[ir.Node]) -> bool:
        return any(isinstance(node, kinds) for node in function)

    def values(key: str, *listed: object) -> list[Changes]:
        return [{key: value} for value in listed]

    has_tables = any(isinstance(node, ir.Bags | ir.Embedding) or _is_table_lookup(node) for node in function)
    has_products = has(ir.FullyConnected, ir.MatMul, ir.BatchMatMul, ir.Convolving)
    cores = usable_cores()
    counts = [2**power for power in range(cores.bit_length()) if 2**power < cores]
    if objective == "throughput":
        copies = [*counts, cores][1:]
        saturated: Changes = {_SATURATE_HOST: True}
        yield [saturated, *({_NUM_DEVICES: each, **saturated} for each in copies)]
    if has_tables:
        yield values(_QUANTIZATION_TABLES, "int8", "int4")
    if objective != "memory":
        yield values(_CPU_THREADS, *counts)
    if has_products and objective != "memory":
        yield values(_MATMUL_PRECISION, "bf16")
    if any(node.type.kind is ir.ElemKind.FLOAT for node in function.of_kind(ir.Constant)) or has_products:
        yield values(_CONVERT_TO_FP16, True)
        yield values(_CLIP_TO_FP16, True)
    if has_products:
        integers = values(PROFILE_FLAG, profile) if profile else []
        if has(ir.FullyConnected, ir.MatMul):
            dynamic: Changes = {} if objective == "memory" else {_QUANTIZATION_DYNAMIC: True}
            integers += [{_QUANTIZATION_WEIGHTS: each, **dynamic} for each in ("int8", "int4")]
        yield integers
        if has(ir.FullyConnected, ir.MatMul):
            yield values(_QUANTIZATION_ROWWISE, True)
        if has(ir.Convolving):
            yield values(_QUANTIZATION_CHANNELWISE, True)
    if has_tables:
        yield values(_CONVERT_FUSED_SCALE_OFFSET_TO_FP16, True)
    if objective != "memory":
        yield values(_CPU_ISA, *supported_isas()[1:-1])  # the portable kernels never win
        if has_products:
            yield values(_NUM_PARALLEL_CHUNKS, 2, 4)
        if has(ir.Tanh) and has(ir.Concat):
            yield values(_SINK_TANH_BELOW_CONCAT, True)


def _is_table_lookup(node: ir.Node) -> bool:
    return isinstance(node, ir.Gather) and isinstance(node.data, ir.Constant) and len(node.data.dims) == 2
