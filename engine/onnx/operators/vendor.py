"""Declaring a converter for one of ONNX Runtime's own operators, of the domain com.microsoft.

onnx has no schema to check these nodes against, so the converter's signature serves as one. An input or an
attribute that it does not name is an error, and so is an output that it does not give.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, TypeVar

from glowcfg.engine.ir import Dims, Node
from glowcfg.engine.onnx.operators.registry import Converter, OperatorCall, converts, require
from glowcfg.errors import ModelError

DOMAIN = "com.microsoft"

_ConverterT = TypeVar("_ConverterT", bound=Converter)
_ATTRIBUTE_TYPES: dict[object, tuple[type, str]] = {
    int: (int, "an integer"),
    float: (float, "a float"),
    float | None: (float, "a float"),
    str: (str, "a string"),
    Dims: (tuple, "a list of integers"),
    tuple[float, ...]: (tuple, "a list of floats"),
}


def converts_microsoft(*op_types: str) -> Callable[[_ConverterT], _ConverterT]:
    def register(converter: _ConverterT) -> _ConverterT:
        parameters = list(inspect.signature(converter).parameters.values())[1:]

        @wraps(converter)
        def checked(call: OperatorCall, *operands: Any, **attributes: Any) -> Any:
            _check_inputs(parameters, operands)
            _check_attributes(parameters, attributes)
            try:
                results = converter(call, *operands, **attributes)
            except TypeError as error:
                raise ModelError(f"its inputs or attributes are not this operator's: {error}") from None
            given = results if isinstance(results, list) else [results]
            for index in filter(call.wants, range(len(call.outputs))):
                require(index < len(given) and given[index], f"its output {index} is not supported")
            return results

        converts(*(f"{DOMAIN}.{each}" for each in op_types))(checked)
        return converter

    return register


def _check_inputs(parameters: Sequence[inspect.Parameter], operands: Sequence[Any]) -> None:
    named = [each for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    for index, parameter in enumerate(named):
        is_given = index < len(operands) and isinstance(operands[index], Node)
        require(is_given or parameter.annotation is not Node, f"its input '{parameter.name}' is missing")
    if not any(each.kind is each.VAR_POSITIONAL for each in parameters):
        for index in range(len(named), len(operands)):
            require(operands[index] is None, f"its input {index} is not supported")


def _check_attributes(parameters: Sequence[inspect.Parameter], attributes: Mapping[str, Any]) -> None:
    named = {each.name: each for each in parameters if each.kind is each.KEYWORD_ONLY}
    takes_others = any(each.kind is each.VAR_KEYWORD for each in parameters)
    for name, value in attributes.items():
        require(name in named or takes_others, f"its attribute '{name}' is not supported")
        if name in named and named[name].annotation in _ATTRIBUTE_TYPES:
            expected, words = _ATTRIBUTE_TYPES[named[name].annotation]
            require(isinstance(value, expected), f"its attribute '{name}' is {value!r}; expected {words}")
    for name, parameter in named.items():
        is_required = parameter.default is parameter.empty
        require(name in attributes or not is_required, f"its attribute '{name}' is missing")


def switch(name: str, value: int) -> bool:
    require(value in (0, 1), f"{name} is {value}; expected 0 or 1")
    return value == 1


def unsupported(**settings: object) -> None:
    """Refuses the first of these inputs and attributes that is set."""
    for name, value in settings.items():
        require(not value, f"{name} is not supported")


def require_dims(name: str, operand: Node | None, *choices: Dims) -> None:
    """An operand that is given must have one of these shapes."""
    if operand and operand.dims not in choices:
        expected = " or ".join(str(list(each)) for each in choices)
        raise ModelError(f"{name} has shape {list(operand.dims)}; expected {expected}")


def require_rank(name: str, operand: Node, *ranks: int) -> None:
    if operand.type.rank not in ranks:
        expected = " or ".join(map(str, ranks))
        raise ModelError(f"{name} has shape {list(operand.dims)}; expected {expected} axes")
