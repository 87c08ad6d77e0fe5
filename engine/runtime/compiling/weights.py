"""Weights that the passes do not see: static placeholders, and constants whose folding is put off."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array, TensorSpec
from glowcfg.engine.runtime.requests import inputs as gate
from glowcfg.errors import Error, InputError, did_you_mean
from glowcfg.phrases import counted

Loader: TypeAlias = Mapping[str, Any] | Iterable[tuple[str, Any]]


def static_types(specs: Mapping[str, TensorSpec], names: Iterable[str]) -> dict[str, ir.Type]:
    types: dict[str, ir.Type] = {}
    for name in [names] if isinstance(names, str) else names:
        if name not in specs:
            raise InputError(
                f"the model has no input '{name}' to make static.{did_you_mean(str(name), specs)}"
            )
        spec = replace(specs[name], optional=False)
        if not gate.is_static({name: spec}):
            raise InputError(f"input '{name}' is {spec}, but a static one needs a size for each dimension.")
        types |= gate.bind({name: spec}, {})
    return types


def make_static(function: ir.Function, names: Collection[str]) -> None:
    for node in function.inputs:
        if node.name in names and not node.static:
            function.replace(node, replace(node, static=True).named(node.name))


def pull(loader: Loader, types: Mapping[str, ir.Type]) -> dict[str, Array]:
    """Takes one weight at a time, and copies it, so that the loader may reuse its buffer."""
    weights = {}
    try:
        for name, value in loader.items() if isinstance(loader, Mapping) else loader:
            if name not in types:
                advice = did_you_mean(str(name), types) or f" Those are: {', '.join(types) or 'none'}."
                raise InputError(f"the weight '{name}' is not one of the static inputs.{advice}")
            spec = {name: TensorSpec(name, types[name].dtype, types[name].dims)}
            [array] = gate.admit(spec, {name: value}).values()
            gate.check_shapes(spec, {name: array.shape})
            weights[name] = np.array(array)
    except Error:
        raise
    except Exception as error:  # the loader is the caller's own code
        raise InputError(f"loading the deferred weights failed: {type(error).__name__}: {error}") from error
    if missing := [name for name in types if name not in weights]:
        others = f" and {counted(len(missing) - 1, 'other')}" if len(missing) > 1 else ""
        raise InputError(
            f"no weight was loaded for the static input '{missing[0]}'{others}. Give each in `weights`."
        )
    return weights


def hide_constants(function: ir.Function) -> dict[str, ir.Constant]:
    """Puts a placeholder in the place of each weight. Scalars and integers are structure, and stay."""
    weights = [
        node for node in function.of_kind(ir.Constant) if node.type.kind.is_float and node.type.size > 1
    ]
    for node in weights:
        function.replace(node, ir.Placeholder(node.type, layout=node.layout, static=True).named(node.name))
    return {node.name: node for node in weights}


def restore_constants(
    function: ir.Function, hidden: Mapping[str, ir.Constant]
) -> dict[ir.Constant, ir.Function]:
    """Undoes `hide_constants`, and folds. Gives each new constant, with a function that computes it."""
    for node in function.inputs:
        if (constant := hidden.get(node.name)) and not function.users(node):
            function.erase(node)
        elif constant and node.host_type:
            converted = ir.Payload(reference.from_host(node, constant.array))
            function.replace(node, ir.Constant(node.type, converted).named(node.name))
        elif constant:
            function.replace(node, constant)

    recipes = {root: _recipe(root) for root in _foldable(function)}
    folded = {root: reference.fold(root).named(f"{root.name}.constfold", root.origins) for root in recipes}
    for root, constant in folded.items():
        if root in function:
            function.replace(root, constant)
    return {folded[root]: recipe for root, recipe in recipes.items() if folded[root] in function}


def _foldable(function: ir.Function) -> list[ir.Node]:
    """The largest subgraphs that read only constants. What is repeated stays a Broadcast."""
    known: set[ir.Node] = set()
    roots: dict[ir.Node, None] = {}
    for node in function.in_order():
        if known.issuperset(node.operands) and not isinstance(node, ir.Placeholder | ir.Save):
            known.add(node)
            continue
        for operand in (each for each in node.operands if each in known):
            while isinstance(operand, ir.Broadcast):
                operand = operand.input
            if operand.operands:
                roots[operand] = None
    return list(roots)


def _recipe(root: ir.Node) -> ir.Function:
    """A copy, since the function that holds the nodes goes on changing them."""
    recipe = ir.Module().create_function(f"{root.name}.fold")
    copies = ir.copy_nodes([root], {})
    recipe.save(copies[root], f"{root.name}.constfold")
    return recipe
