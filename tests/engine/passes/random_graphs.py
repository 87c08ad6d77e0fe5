"""Seeded random graphs, dense in the patterns that passes look for and in their near misses."""

from math import prod

import numpy as np

from glowcfg.engine import ir
from tests.engine.passes.graphs import R, T, cat, cut, x

_MAX_SIZE = 600


class GraphMaker:
    """Each method that starts with `grow_` builds on a node, or gives None if the node does not suit it."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        dims = self.sizes(self.pick([0, 1, 2, 2, 3, 4, 4, 4, 4, 7]))
        if dims and self.rng.random() < 0.04:
            dims = ir.with_axis(dims, self.below(len(dims)), 0)
        self.nodes = [x(*dims, name=name) for name in "xy"]

    def outputs(self):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("grow_")]
        # A few kinds of step for each graph, so that they meet often enough to form patterns.
        steps = [self.pick(steps) for _ in range(2 + self.below(5))]
        for _ in range(4 + self.below(14)):
            node = self.pick(steps)(self.nodes[-1] if self.rng.random() < 0.8 else self.pick(self.nodes))
            if node is not None and node.type.size <= _MAX_SIZE:
                self.nodes.append(node)
        return [self.nodes[-1], *(self.pick(self.nodes) for _ in range(self.below(3)))]

    def below(self, limit):
        return int(self.rng.integers(limit))

    def pick(self, choices):
        return choices[self.below(len(choices))]

    def sizes(self, rank):
        return tuple(self.pick([1, 2, 2, 3, 4] if rank < 5 else [1, 2]) for _ in range(rank))

    def weights(self, *dims):
        return ir.Constant.of(self.rng.uniform(0.3, 1, dims) * self.rng.choice([-1, 1], dims), np.float32)

    def constant_like(self, node):
        dims = node.dims
        if self.below(3) == 0:
            return ir.Splat(node.type, self.pick([0, 1, -1, 0.25, 2]))
        held = [size if self.below(3) == 0 else 1 for size in dims]
        held = self.pick([held, dims[-1:], dims, ()])
        return ir.Broadcast(self.weights(*held), dims)

    def peer(self, node):
        return self.pick([each for each in self.nodes if each.dims == node.dims] or [node])

    def grow_unary(self, node):
        return self.pick([ir.Relu, ir.Tanh, ir.Sigmoid, ir.Neg, ir.Swish, ir.HardSwish, ir.Gelu])(node)

    def grow_clip(self, node):
        return self.pick([ir.Relu(node), ir.Clip(node, self.below(5) - 3, self.below(5) - 1)])

    def grow_binary(self, node):
        return self.pick([ir.Add, ir.Sub, ir.Max, ir.Min, ir.PRelu])(node, self.peer(node))

    def grow_arithmetic(self, node):
        kind, other = self.pick([ir.Add, ir.Sub, ir.Mul, ir.Max, ir.Min]), self.constant_like(node)
        return kind(*self.pick([(node, other), (other, node)]))

    def grow_constant_expression(self, node):
        known = self.pick([ir.Add, ir.Mul])(self.constant_like(node), self.constant_like(node))
        for step in (self.grow_reshape, self.grow_transpose):
            known = R(step(known), *node.dims)
        return ir.Add(node, known)

    def grow_leaky(self, node):
        return ir.Max(node, ir.Mul(self.peer(node), self.constant_like(node)))

    def grow_transpose(self, node):
        return ir.Transpose(node, tuple(map(int, self.rng.permutation(node.type.rank))))

    def grow_reshape(self, node):
        dims, at = node.dims, self.below(node.type.rank + 1)
        choices = [(*dims[:at], 1, *dims[at:]), (prod(dims[:at]), prod(dims[at:])), dims[::-1]]
        if at < len(dims) and dims[at] % 2 == 0:
            choices.append(ir.with_axis(dims, at, 2, dims[at] // 2))
        return R(node, *self.pick(choices))

    def grow_along_axis(self, node):
        if not node.dims:
            return None
        axis = self.below(node.type.rank)
        size = node.dims[axis]
        start = self.below(size + 1)
        choices = [
            cut(node, axis, start, self.below(size - start + 1) or size - start),
            ir.Tile(node, 1 + self.below(2), axis),
            ir.ChannelShuffle(node, 2 - size % 2, axis),
            ir.SoftMax(node, axis),
            ir.LogSoftMax(node, axis),
        ]
        if size:
            indices = self.rng.integers(-size, size, self.pick([(), (1,), (3,)]))
            choices.append(ir.Gather(node, ir.Constant.of(indices), axis))
        return self.pick(choices)

    def grow_concat(self, node):
        parts = (self.peer(node) for _ in range(self.below(3)))
        return cat(self.below(node.type.rank), node, *parts) if node.dims else None

    def grow_slices_joined(self, node):
        if not node.type.size or not node.dims:
            return None
        axis = self.below(node.type.rank)
        parts = [cut(node, axis, start, 1) for start in range(node.dims[axis])]
        parts = self.pick([parts, parts[::-1], parts[1:] or parts])
        return cat(self.pick([axis, self.below(node.type.rank)]), *parts)

    def grow_pad(self, node):
        if not node.type.size:
            return None
        before = [self.pick([0, 0, 0, 1, -1 if size > 1 else 0]) for size in node.dims]
        after = [self.pick([0, 0, 1]) for _ in node.dims]
        return ir.Pad(node, (*before, *after), self.pick(list(ir.PaddingMode)), self.pick([0, 0, 1]))

    def grow_resize(self, node):
        shape = tuple(self.pick([size, size, 3]) for size in node.dims)
        return self.pick([ir.ResizeNearest, ir.ResizeBilinear])(node, shape) if node.type.size else None

    def grow_mean(self, node):
        rank = node.type.rank
        axes = (2, 3) if rank == 4 else tuple(axis for axis in range(rank) if self.below(2))
        return ir.BatchedReduceMean(node, axes)

    def grow_product(self, node):
        if node.type.rank == 3:
            factor = ir.Broadcast(self.weights(node.dims[2], 2), (node.dims[0], node.dims[2], 2))
            return ir.BatchMatMul(node, self.pick([factor, T(self.peer(node), 0, 2, 1)]))
        rows = R(node, prod(node.dims[:1]), prod(node.dims[1:]))
        earlier = [each.rhs for each in self.nodes if isinstance(each, ir.MatMul)]
        fitting = [each for each in earlier if each.dims[0] == rows.dims[1]]
        return ir.MatMul(rows, self.pick([*fitting, self.weights(rows.dims[1], 1 + self.below(3))]))

    def grow_window(self, node):
        if not node.type.size:
            return None
        if node.type.rank != 4:
            node = R(node, prod(node.dims[:-3]), *(1, 1, 1, *node.dims)[-3:])
        is_nchw = self.below(2)
        image = T(node, 0, 2, 3, 1) if is_nchw else node
        if self.below(3) == 0:
            image = ir.Pad(image, (0, 1, 0, 0, 0, self.below(2), 1, 0))
        pads = tuple(self.below(2) for _ in range(4))
        kernels = tuple(
            min(1 + self.below(3), size + pads[at] + pads[at + 2]) for at, size in enumerate(image.dims[1:3])
        )
        window = ir.Window.of(kernels, (1 + self.below(2), 1), pads)
        filter, bias = self.weights(3, *kernels, image.dims[3]), self.weights(3)
        convolution = ir.Convolution(image, filter, bias, window)
        pooling = ir.Window.of(tuple(min(size, 2) for size in image.dims[1:3]))
        upsampled = ir.ConvTranspose(image, filter, bias, ir.Window.of(kernels))
        result = self.pick(
            [convolution, convolution, upsampled, ir.MaxPool(image, pooling), ir.AvgPool(image, window)]
        )
        return T(result, 0, 3, 1, 2) if is_nchw else result

    def grow_normalization(self, node):
        if not node.dims:
            return None
        axis = self.pick([node.type.rank - 1, self.below(node.type.rank)])
        scale, bias, mean, deviation = (self.weights(node.dims[axis]) for _ in range(4))
        batch = ir.BatchNormalization(node, scale, bias, mean, ir.Abs(deviation), axis, 0.01)
        layer = ir.LayerNormalization(node, self.weights(node.dims[-1]), self.weights(node.dims[-1]), 0.5)
        return self.pick([batch, batch, layer])

    def grow_cast(self, node):
        return ir.ConvertTo(ir.ConvertTo(node, ir.ElemKind.FLOAT64), ir.ElemKind.FLOAT)
