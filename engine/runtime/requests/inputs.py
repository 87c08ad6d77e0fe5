"""The one gate between a caller's arrays and the kernels."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, Dims, TensorSpec
from glowcfg.errors import InputError, did_you_mean


@dataclass(frozen=True, eq=False)
class Partial:
    """Marks an input that may have fewer rows than the model takes. The missing ones are padding.

    `rows` is the full count. It is needed only if neither the model nor `dims` gives it.
    """

    values: Any
    rows: int | None = None


class Padded(dict[str, Array]):
    """Inputs of which some were partial, and have been filled up with zeros."""

    rows: dict[str, int]  # how many each of those came with


def admit(
    specs: Mapping[str, TensorSpec], inputs: Mapping[str, Any], bound: Mapping[str, ir.Type] | None = None
) -> dict[str, Array]:
    """The inputs in the model's order, aligned, in row-major order and native byte order.

    Shapes are left to `check_shapes`, since each need only be checked once. `bound` has the types that
    were compiled ahead.
    """
    if type(inputs) is not dict and not isinstance(inputs, Mapping):
        raise InputError(f"expected a mapping from input names to arrays, but got {type(inputs).__name__}.")
    arrays: dict[str, Array] = {}
    for name, spec in specs.items():
        if name in inputs:
            array = inputs[name]
            if (
                type(array) is np.ndarray
                and array.dtype == spec.dtype
                and (flags := array.flags).c_contiguous
                and flags.aligned
            ):
                arrays[name] = array
            elif isinstance(array, Partial):
                arrays = _with_padded(arrays, spec, array, (bound or {}).get(name))
            else:
                arrays[name] = _converted(spec, array)
    if not len(arrays) == len(inputs) == len(specs):
        check_names(specs, inputs)
    return arrays


def _with_padded(arrays: dict[str, Array], spec: TensorSpec, given: Partial, bound: ir.Type | None) -> Padded:
    array, declared = _converted(spec, given.values), (bound.dims if bound else spec.dims) or [None]
    full = declared[0] if given.rows is None else given.rows
    if not isinstance(full, int | np.integer):
        raise InputError(f"input '{spec.name}' is {spec}. Give its full size, as in Partial(values, rows=N).")
    if not array.ndim or len(array) > full:
        raise InputError(
            f"input '{spec.name}' has shape {list(array.shape)}; expected {spec}, with at most {full} rows."
        )
    padded = Padded(arrays)
    padded.rows = getattr(arrays, "rows", {}) | {spec.name: len(array)}
    try:
        padded[spec.name] = np.zeros((full, *array.shape[1:]), array.dtype)
    except (MemoryError, ValueError):
        raise InputError(
            f"input '{spec.name}' cannot be padded to {full:,} rows: there is too little memory."
        ) from None
    padded[spec.name][: len(array)] = array
    return padded


def check_names(specs: Mapping[str, TensorSpec], given: Mapping[str, object]) -> None:
    required = {name: spec for name, spec in specs.items() if not spec.optional}
    problems = [
        f"input '{name}' is missing; expected {required[name]}." for name in required if name not in given
    ]
    for name in given:
        if name not in specs:
            advice = did_you_mean(str(name), specs) or f" Its inputs are: {', '.join(required) or 'none'}."
            problems.append(f"the model has no input '{name}'.{advice}")
    if problems:
        raise InputError("\n".join(problems))


def check_dtype(spec: TensorSpec, dtype: np.dtype[Any]) -> None:
    if dtype.newbyteorder("=") != spec.dtype:
        raise InputError(
            f"input '{spec.name}' is {dtype.name}; expected {spec}. "
            f"If no value would be lost, convert it with .astype('{spec.dtype.name}')."
        )


def _converted(spec: TensorSpec, value: Any) -> Array:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"input '{spec.name}' is not an array; expected {spec}. {error}") from None
    if isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
        array = _typed(spec, array)
    if np.ma.is_masked(value):
        raise InputError(f"input '{spec.name}' has masked elements. Give them values with .filled().")
    check_dtype(spec, array.dtype)
    return np.require(array, spec.dtype, requirements=["C", "ALIGNED", "ENSUREARRAY"])


def _typed(spec: TensorSpec, array: Array) -> Array:
    """Python's numbers have no width of their own, so they take the model's if they fit it."""
    if array.dtype.kind not in "biuf":
        return array
    with np.errstate(all="ignore"):
        typed = array.astype(spec.dtype)
        is_float = ir.ElemKind.of(spec.dtype).is_float
        kept = np.isfinite(typed) == np.isfinite(array) if is_float else typed == array
    if not kept.all():
        raise InputError(f"input '{spec.name}' holds {array[~kept].flat[0]}, which does not fit {spec}.")
    return typed


def check_shapes(specs: Mapping[str, TensorSpec], shapes: Mapping[str, Dims]) -> None:
    """Each shape must be what the model declares. Whether a symbol's sizes must agree is up to the nodes."""
    for name, shape in shapes.items():
        spec = specs[name]
        if spec.dims is None:
            continue
        if len(shape) != len(spec.dims) or any(
            isinstance(declared, int) and size != declared
            for size, declared in zip(shape, spec.dims, strict=True)
        ):
            raise InputError(f"input '{name}' has shape {list(shape)}; expected {spec}.")


def symbols(specs: Mapping[str, TensorSpec]) -> list[str]:
    return list({dim: None for spec in specs.values() for dim in spec.dims or () if isinstance(dim, str)})


def is_static(specs: Mapping[str, TensorSpec]) -> bool:
    required = {name: spec for name, spec in specs.items() if not spec.optional}
    return not symbols(required) and all(spec.dims is not None for spec in required.values())


def bind(specs: Mapping[str, TensorSpec], sizes: Mapping[str, int]) -> dict[str, ir.Type]:
    """The types of the required inputs, given a size for each symbol."""
    required = {name: spec for name, spec in specs.items() if not spec.optional}
    known = symbols(required)
    for symbol, size in sizes.items():
        if symbol not in known:
            advice = did_you_mean(symbol, known) or f" Its symbols are: {', '.join(known) or 'none'}."
            raise InputError(f"no input of the model has a dimension named '{symbol}'.{advice}")
        if not isinstance(size, int | np.integer) or size < 0:
            raise InputError(
                f"dimension '{symbol}' is given as {size!r}; expected a whole number, 0 or more."
            )
    if unbound := [symbol for symbol in known if symbol not in sizes]:
        options = shlex.join(word for symbol in unbound for word in ("--dim", f"{symbol}=N"))
        raise InputError(
            f"the model leaves {', '.join(unbound)} open. Give {options}, or --inputs FILE.npz. "
            f"In Python, give dims={{{unbound[0]!r}: N}}."
        )
    types = {}
    for name, spec in required.items():
        if spec.dims is None:
            raise InputError(f"the model gives no shape for input '{name}'. Give --inputs FILE.npz.")
        dims = tuple(int(sizes[dim]) if isinstance(dim, str) else dim for dim in spec.dims)
        types[name] = ir.Type(ir.ElemKind.of(spec.dtype), dims)
    return types
