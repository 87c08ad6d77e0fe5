"""Passes that leave a conversion of an input or an output to the host. The caller sees the same types."""

from dataclasses import replace

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.driver import Context, rewrite, sweep


@sweep("FoldElemKindConversionIntoInputs")
def take_converted_input(context: Context) -> int:
    """An input that is only cast or quantized arrives in that form."""
    function, folded = context.function, 0
    for given in function.inputs:
        if given.host_type or not function.has_one_use(given):
            continue
        [conversion] = function.users(given)
        if isinstance(conversion, ir.ConvertTo | ir.Quantize):
            converted = replace(given, declared=conversion.type, host_type=given.type)
            function.replace(conversion, converted)
            function.erase(given)
            function.rename(converted, given.name)
            folded += 1
    return folded


@rewrite("FoldElemKindConversionIntoOutputs")
def save_unconverted_output(node: ir.Save, context: Context) -> Node | None:
    """An output that was just cast or dequantized leaves in the form that it had before."""
    conversion, output = node.input, node.output
    if output.host_type or not isinstance(conversion, ir.ConvertTo | ir.Dequantize):
        return None
    unconverted = replace(output, declared=conversion.input.type, host_type=output.type)
    return ir.Save(conversion.input, unconverted.named(output.name))
