"""RNN, GRU and LSTM, unrolled unless their length varies.

The inputs of all the steps go through one matrix product.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Node
from glowcfg.engine.onnx.operators import build, elementwise
from glowcfg.engine.onnx.operators.build import add, mul, sub, take_one, take_range
from glowcfg.engine.onnx.operators.indexing import checked_lengths
from glowcfg.engine.onnx.operators.registry import OperatorCall, choose, converts, require
from glowcfg.engine.onnx.operators.varying_loops import repeated
from glowcfg.phrases import counted

Activation: TypeAlias = Callable[[Node], Node]
Dense: TypeAlias = Callable[[Node, Node, Node], Node]  # from an input, weights and a bias
Step: TypeAlias = Callable[[Node, list[Node]], list[Node]]  # from a step's projected input and the states
Advance: TypeAlias = Callable[[Node | int, Node, list[Node]], list[Node]]  # likewise, after the step's number

# Each function, with the defaults of the alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Node], tuple[float, ...]]] = {
    "relu": (ir.Relu, ()),
    "tanh": (ir.Tanh, ()),
    "sigmoid": (ir.Sigmoid, ()),
    "softplus": (ir.SoftPlus, ()),
    "softsign": (lambda x: build.div(x, add(ir.Abs(x), 1)), ()),
    "leakyrelu": (ir.LeakyRelu, (0.01,)),
    "thresholdedrelu": (lambda x, alpha: build.where(build.less(alpha, x), x, 0), (1.0,)),
    "elu": (elementwise.exponential_linear, (1.0,)),
    "affine": (lambda x, alpha, beta: add(mul(x, alpha), beta), (1.0, 0.0)),
    "scaledtanh": (lambda x, alpha, beta: mul(ir.Tanh(mul(x, beta)), alpha), (1.0, 1.0)),
    "hardsigmoid": (lambda x, alpha, beta: ir.Clip(add(mul(x, alpha), beta), 0.0, 1.0), (0.2, 0.5)),
}


class _Cell(NamedTuple):
    """The parameters of one direction."""

    direction: int
    weights: Node  # [hidden, gates * hidden], for the state
    bias: Node  # for the state
    functions: Sequence[Activation]
    clip: float | None
    dense: Dense  # for the state

    @property
    def hidden(self) -> int:
        return self.weights.dims[0]

    def gates(self, x: Node) -> list[Node]:
        return build.split(x, 1, [self.hidden] * (x.dims[1] // self.hidden))

    def activate(self, function: int, x: Node) -> Node:
        return self.functions[function](x if self.clip is None else ir.Clip(x, -self.clip, self.clip))


@converts("RNN")
def rnn(call: OperatorCall, *operands: Node | None, **attributes: Any) -> list[Node]:
    def step_of(cell: _Cell) -> Step:
        return lambda x, states: [cell.activate(0, add(x, cell.dense(states[0], cell.weights, cell.bias)))]

    return _unroll(call, step_of, 1, ("Tanh",), 1, *operands, **attributes)


@converts("GRU")
def gru(
    call: OperatorCall, *operands: Node | None, linear_before_reset: int, **attributes: Any
) -> list[Node]:
    def step_of(cell: _Cell) -> Step:
        sizes = [2 * cell.hidden, cell.hidden]
        gating, proposing = zip(
            build.split(cell.weights, 1, sizes), build.split(cell.bias, 0, sizes), strict=True
        )

        def step(x: Node, states: list[Node]) -> list[Node]:
            (state,), (gate_input, new_input) = states, build.split(x, 1, sizes)
            update, reset = cell.gates(cell.activate(0, add(gate_input, cell.dense(state, *gating))))
            if linear_before_reset:
                recalled = mul(reset, cell.dense(state, *proposing))
            else:
                recalled = cell.dense(mul(reset, state), *proposing)
            return [add(mul(sub(1, update), cell.activate(1, add(new_input, recalled))), mul(update, state))]

        return step

    return _unroll(call, step_of, 3, ("Sigmoid", "Tanh"), 1, *operands, **attributes)


@converts("LSTM")
def lstm(call: OperatorCall, *operands: Node | None, input_forget: int, **attributes: Any) -> list[Node]:
    peepholes = operands[7] if len(operands) > 7 else None

    def step_of(cell: _Cell) -> Step:
        peeps = cell.gates(take_range(peepholes, 0, cell.direction, 1)) if peepholes else None

        def gate(index: int, total: Node, memory: Node) -> Node:
            return cell.activate(0, add(total, mul(peeps[index], memory)) if peeps else total)

        def step(x: Node, states: list[Node]) -> list[Node]:
            state, memory = states
            entry, output, forget, new = cell.gates(add(x, cell.dense(state, cell.weights, cell.bias)))
            entry = gate(0, entry, memory)
            forget = sub(1, entry) if input_forget else gate(2, forget, memory)
            memory = add(mul(forget, memory), mul(entry, cell.activate(1, new)))
            return [mul(gate(1, output, memory), cell.functions[2](memory)), memory]

        return step

    return _unroll(call, step_of, 4, ("Sigmoid", "Tanh", "Tanh"), 2, *operands[:7], **attributes)


def _functions(names: Sequence[str], *parameters: Sequence[float]) -> Iterator[Activation]:
    """The listed alphas and betas go, in order, to the functions that take one."""
    supplies = [iter(each) for each in parameters]
    for name in names:
        function, defaults = choose("an activation", name.lower(), _ACTIVATIONS)
        arguments = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
        yield partial(lambda function, arguments, x: function(x, *arguments), function, arguments)


def _unroll(
    call: OperatorCall,
    step_of: Callable[[_Cell], Step],
    gates: int,
    usual_activations: tuple[str, ...],
    state_count: int,
    *operands: Any,
    direction: str,
    hidden_size: int = 0,
    layout: int = 0,
    clip: float | None = None,
    activations: tuple[str, ...] = (),
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    dense: Callable[[int, int], Dense] = lambda matrix, direction: ir.FullyConnected,
) -> list[Node]:
    """`dense` gives the product with W, which is matrix 0, or with R, for one direction."""
    padded: list[Any] = [*operands, None, None, None, None]
    x, weights, recurrence, bias, lengths, *initial = padded[: 5 + state_count]
    if layout:
        x, *initial = (each and ir.Transpose(each, (1, 0, 2)) for each in (x, *initial))
    backward = choose("direction", direction, {"forward": [0], "reverse": [1], "bidirectional": [0, 1]})
    (steps, batch, width), hidden = x.dims, hidden_size or recurrence.dims[-1]
    rows = (len(backward), gates * hidden)
    require(weights.dims == (*rows, width), f"W must have the shape {[*rows, width]}")
    require(recurrence.dims == (*rows, hidden), f"R must have the shape {[*rows, hidden]}")
    require(clip is None or clip > 0, f"clip is {clip}; expected a number above 0")
    require(steps > 0, f"a sequence of {steps} steps cannot be unrolled")
    state_dims = (len(backward), batch, hidden)
    initial = [each or build.full(x, 0, state_dims) for each in initial]
    require(all(each.dims == state_dims for each in initial), "an initial state has the wrong shape")
    bias = bias or build.full(x, 0, (len(backward), 2 * gates * hidden))
    lengths = lengths and build.reshape(checked_lengths(lengths, steps), batch, 1)
    count = len(usual_activations)
    functions = list(_functions(activations or usual_activations * 2, activation_alpha, activation_beta))
    require(len(functions) >= count * len(backward), f"each direction needs {counted(count, 'activation')}")

    passes = []
    for index, is_backward in enumerate(backward):
        for_input, for_state = (
            ir.Transpose(take_one(each, 0, index), (1, 0)) for each in (weights, recurrence)
        )
        input_bias, state_bias = build.split(take_one(bias, 0, index), 0, [gates * hidden] * 2)
        projected = dense(0, index)(build.flatten(x, 2), for_input, input_bias)
        step = step_of(_Cell(index, for_state, state_bias, functions[index * count :], clip, dense(1, index)))
        states = [take_one(each, 0, index) for each in initial]
        sweep = partial(_advance, step, lengths), projected, steps, bool(is_backward), states
        outputs, *states = (symbolic.varies(steps) and _looped(call, *sweep)) or _unrolled(*sweep)
        if lengths is not None:
            states = [build.where(build.less(0, lengths), state, 0) for state in states]
        passes.append([outputs, *states])
    stacks, *finals = zip(*passes, strict=True)
    y = build.stack(stacks, 1)
    return [build.move_axis(y, 2, 0) if layout else y, *(build.stack(each, layout) for each in finals)]


def _advance(step: Step, lengths: Node | None, time: Node | int, x: Node, states: list[Node]) -> list[Node]:
    """The next states, and then the output. Past its length, a sequence gives zeros and keeps its state."""
    stepped = step(x, states)
    if lengths is None:
        return [*stepped, stepped[0]]
    running = build.less(time, lengths)
    kept = [build.where(running, new, old) for new, old in zip(stepped, states, strict=True)]
    return [*kept, build.where(running, stepped[0], 0)]


def _unrolled(
    advance: Advance, inputs: Node, steps: int, is_backward: bool, states: list[Node]
) -> list[Node]:
    """The outputs, and then the last states. The inputs are [steps * batch, gates * hidden]."""
    require(steps <= ir.MAX_NODES // 20, f"a sequence of {steps} steps cannot be unrolled")
    outputs, batch = {}, states[0].dims[0]
    for time in range(steps)[:: -1 if is_backward else 1]:
        *states, outputs[time] = advance(time, take_range(inputs, 0, time * batch, batch), states)
    return [build.stack([outputs[time] for time in sorted(outputs)], 0), *states]


def _looped(
    call: OperatorCall, advance: Advance, inputs: Node, steps: int, is_backward: bool, states: list[Node]
) -> list[Node] | None:
    sequences = [build.positions(steps), build.reshape(inputs, steps, states[0].dims[0], inputs.dims[1])]
    sequences = [build.flip(each, 0) if is_backward else each for each in sequences]
    if not (
        results := repeated(call, lambda states, rows: advance(rows[0], rows[1], states), states, sequences)
    ):
        return None
    *states, outputs = results
    return [build.flip(outputs, 0) if is_backward else outputs, *states]
