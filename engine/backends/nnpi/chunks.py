"""Which nodes to split among the device's cores, and which way."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod

from glowcfg.engine import ir
from glowcfg.engine.backends.nnpi.options import FLAG, NODE_CHUNKS, NODE_WAY, NnpiOptions
from glowcfg.engine.backends.node_splits import in_pieces
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.ir import Node
from glowcfg.engine.journal import Journal
from glowcfg.errors import SettingsError
from glowcfg.phrases import counted

_MODEL_PARALLEL_SPLIT_ALIGNMENT = flag_key("nnpi.model_parallel_split_alignment")
_NUM_PARALLEL_CHUNKS = flag_key("nnpi.num_parallel_chunks")
_PARALLELIZE_RESHAPE_ON_BATCH_DIM = flag_key("sparsenn.parallelize_reshape_on_batch_dim")

DATA, MODEL = 0, 1  # the axes that they cut
_CHUNKS, _ALIGNMENT = "NNPINumParallelChunks", "NNPIModelParallelSplitAlignment"
_CONNECTED = ir.FullyConnected | ir.RowwiseQuantizedFullyConnected


def split_nodes(function: ir.Function, config: GlowConfig, options: NnpiOptions) -> int:
    """Splits the nodes that the options name or, if they name none, the large ones. Gives how many."""
    flags, journal = config.nnpi, options.journal
    chunks = flags.num_parallel_chunks or options[_CHUNKS]
    alignment = flags.model_parallel_split_alignment
    alignment = options[_ALIGNMENT] if alignment == 1 else alignment
    is_by_name = bool(options.by_node(NODE_WAY) or options.by_node(NODE_CHUNKS))
    plan = _named(function, options) if is_by_name else _large(function, chunks)
    count = aligned = 0
    for node, (axis, pieces) in plan.items():
        if not (joined := in_pieces(node, axis, pieces, alignment)):
            aligned += alignment > 1 and in_pieces(node, axis, pieces) is not None
            continue
        changes_batch = isinstance(node, ir.Reshape) and node.input.dims[0] != node.dims[0]
        if changes_batch and not config.sparsenn.parallelize_reshape_on_batch_dim:
            journal.acted(_PARALLELIZE_RESHAPE_ON_BATCH_DIM, "kept whole each Reshape of a batch")
            continue
        aligned += alignment > 1 and _sizes(joined) != _sizes(in_pieces(node, axis, pieces))
        function.replace(node, joined)
        count += 1
    if count and is_by_name:
        journal.acted(FLAG, f"split {counted(count, 'node')} that it names")
    elif count and flags.num_parallel_chunks:
        journal.acted(_NUM_PARALLEL_CHUNKS, f"split {counted(count, 'node')}")
    elif count:
        options.acted(_CHUNKS, f"split {counted(count, 'node')}")
    if aligned and flags.model_parallel_split_alignment > 1:
        journal.acted(_MODEL_PARALLEL_SPLIT_ALIGNMENT, f"aligned the pieces of {counted(aligned, 'node')}")
    elif aligned:
        options.acted(_ALIGNMENT, f"aligned the pieces of {counted(aligned, 'node')}")
    return count


def would_split(function: ir.Function, config: GlowConfig, options: NnpiOptions) -> bool:
    quiet = replace(options, journal=Journal())
    return split_nodes(function.clone(function.name, ir.Module()), config, quiet) > 0


def _sizes(joined: ir.Concat | None) -> list[ir.Dims]:
    return [piece.dims for piece in joined.inputs] if joined else []


def _named(function: ir.Function, options: NnpiOptions) -> dict[Node, tuple[int, int]]:
    """A name that is not found may be in another partition."""
    ways, chunks = options.by_node(NODE_WAY), options.by_node(NODE_CHUNKS)
    for name in ways.keys() ^ chunks.keys():
        if ways.get(name, DATA) is not None:
            raise SettingsError(f"{FLAG}: give {NODE_WAY}{name} and {NODE_CHUNKS}{name} together.")
    plan: dict[Node, tuple[int, int]] = {}
    for name, axis in ways.items():
        nodes = [
            node
            for node in function.in_order()
            if (name == node.name or name in node.origins) and not isinstance(node, ir.Storage | ir.Splat)
        ]
        if axis is None or not nodes:
            continue
        if not (able := [node for node in nodes if in_pieces(node, axis, chunks[name])]):
            raise SettingsError(
                f"{FLAG}: {nodes[-1].label}, which gives {nodes[-1].type}, cannot be split along axis {axis}."
            )
        plan |= dict.fromkeys(able, (axis, chunks[name]))
    return {node: plan[node] for node in function.in_order() if node in plan}


def _large(function: ir.Function, chunks: int) -> dict[Node, tuple[int, int]]:
    if chunks < 2:
        return {}
    axes: dict[Node, int] = {}
    for node in function.in_order():
        if node.dims and (axis := _axis_for(node, chunks, axes)) is not None:
            axes[node] = axis
    return {node: (axis, chunks) for node, axis in axes.items()}


def _axis_for(node: Node, chunks: int, chosen: Mapping[Node, int]) -> int | None:
    """`chosen` holds the axes of the earlier nodes."""
    batch, *rest = node.dims
    width = rest[0] if rest else 0
    match node:
        case ir.FullyConnected() | ir.RowwiseQuantizedFullyConnected():
            if width >= 512:
                return MODEL
            return DATA if batch >= 256 else None
        case ir.MatMul():
            return MODEL
        case ir.Tile(axis=0):
            return MODEL if width >= 256 else None
        case ir.Clip():
            return chosen.get(node.input)
        case ir.RescaleQuantized() if isinstance(node.input, _CONNECTED | ir.Relu):
            return chosen.get(node.input)
        case ir.Relu() if node.input in chosen:
            source = node.input.input if isinstance(node.input, ir.Clip) else node.input
            return chosen[node.input] if isinstance(source, _CONNECTED) else DATA
    return DATA if _has_large_batches(node, chunks) else None


def _has_large_batches(node: Node, chunks: int) -> bool:
    batch, *rest = node.dims
    width = rest[0] if rest else 0
    match node:
        case ir.Transpose() | ir.Reshape() | ir.Quantize() | ir.Dequantize() | ir.BatchMatMul():
            return True
        case ir.Tile(axis=1):
            return batch >= 256
        case ir.Gelu():
            return batch >= chunks
        case ir.BatchedReduceAdd():
            return batch >= 64
        case ir.LayerNormalization():
            return max(rest, default=0) >= 1024
        case ir.Tanh() | ir.Add():
            return (len(rest) == 1 and width >= 1792) or (len(rest) == 2 and prod(rest) >= 2048)
        case ir.Mul() | ir.Sigmoid() | ir.Swish():
            return width >= 512
        case ir.SoftMax():
            return batch >= 128 and width >= 32
    return False
