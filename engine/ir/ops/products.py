"""Matrix products."""

from glowcfg.engine.ir.node import Computation, Node, op
from glowcfg.engine.ir.types import ElemKind, Type


def _product_type(node: Node, lhs: Node, rhs: Node, rank: int) -> Type:
    node.require(lhs.type.rank == rhs.type.rank == rank, f"the factors must have rank {rank}")
    node.require(lhs.type.kind is rhs.type.kind, "the factors must have one element type")
    node.require(lhs.dims[:-2] == rhs.dims[:-2], "the factors must have one batch size")
    node.require(lhs.dims[-1] == rhs.dims[-2], "the left factor needs a column for each row of the right")
    return lhs.type.with_dims(*lhs.dims[:-1], rhs.dims[-1])


def require_bias(node: Node, bias: Node, result: Type) -> None:
    """A bias has a value for each channel. A quantized or float16 node may keep it in a wider kind."""
    node.require(bias.dims == result.dims[-1:], f"the bias must have {result.dims[-1]} elements")
    may_differ = result.kind.is_quantized or (result.kind, bias.type.kind) == (
        ElemKind.FLOAT16,
        ElemKind.FLOAT,
    )
    node.require(bias.type.kind is result.kind or may_differ, "the bias has the wrong type")


@op
class MatMul(Computation):
    """[M, K] times [K, N]."""

    lhs: Node
    rhs: Node

    def infer(self) -> Type:
        return _product_type(self, self.lhs, self.rhs, rank=2)


@op
class BatchMatMul(Computation):
    """[B, M, K] times [B, K, N]."""

    lhs: Node
    rhs: Node

    def infer(self) -> Type:
        return _product_type(self, self.lhs, self.rhs, rank=3)


@op
class FullyConnected(Computation):
    """[M, K] times [K, N], plus a bias of [N]."""

    input: Node
    weights: Node
    bias: Node

    def infer(self) -> Type:
        result = _product_type(self, self.input, self.weights, rank=2)
        require_bias(self, self.bias, result)
        return result
