"""torch's attention layers each become one private operator in inference, which its exporter lacks."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_PADDING_MASK = 1  # [batch, keys]. The other types of mask broadcast to the scores as they are.


def spell_out(graph: torch.fx.GraphModule) -> None:
    """Puts ordinary operators in their place."""
    forms: dict[Any, Any] = {
        torch._native_multi_head_attention: _attention,
        torch._transformer_encoder_layer_fwd: _encoder,
    }
    for private, ordinary in forms.items():
        for node in graph.graph.find_nodes(op="call_function", target=private):
            with graph.graph.inserting_before(node):
                new = graph.graph.call_function(ordinary, node.args, node.kwargs)
            node.replace_all_uses_with(new, propagate_meta=True)
            graph.graph.erase_node(node)
    graph.recompile()


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    projections = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    queries, keys, values = (
        functional.linear(*each).unflatten(2, (heads, width // heads)).transpose(1, 2) for each in projections
    )
    scores = queries @ keys.transpose(2, 3) * (width // heads) ** -0.5
    if mask is not None:
        is_hidden = (mask[:, None, None] if mask_type == _PADDING_MASK else mask).bool()
        scores = scores + torch.zeros_like(is_hidden, dtype=scores.dtype).masked_fill(is_hidden, -torch.inf)
    weights = scores.softmax(3)
    result = functional.linear((weights @ values).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, weights.mean(1) if average_weights else weights


def _encoder(x: Tensor, width: int, *rest: Any) -> Tensor:
    heads, in_weight, in_bias, out_weight, out_bias, use_gelu, norm_first, epsilon = rest[:8]
    first_norm, second_norm, widening, narrowing = (rest[at : at + 2] for at in range(8, 16, 2))
    mask, mask_type = rest[16:]

    def attend(x: Tensor) -> Tensor:
        weights = in_weight, in_bias, out_weight, out_bias
        return _attention(x, x, x, width, heads, *weights, mask, need_weights=False, mask_type=mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        wide = functional.linear(x, *widening)
        return functional.linear(functional.gelu(wide) if use_gelu else wide.relu(), *narrowing)

    for block, (scale, shift) in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), scale, shift, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (width,), scale, shift, epsilon)
    return x
