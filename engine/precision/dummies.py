"""Stand-ins for scales and offsets, which let a graph be optimised and saved before its ranges are final."""

import json
import math
from collections.abc import Mapping

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Node, Quantization
from glowcfg.engine.precision.scale_changes import retype
from glowcfg.errors import ModelError

DUMMY_SCALE = float(np.float32(0.123456813395023345947265625))
NAMES_KEY = "originNameToUniqueOffsetMapping"
VALUES_KEY = "glowcfg_quantParams"  # JSON: for each of those names, the real scale and offset


class Dummies:
    """Each real type becomes the marker scale and an offset of its own, which says what it stands for."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._real: dict[int, tuple[float, int]] = {}

    def __len__(self) -> int:
        return len(self._names)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "Dummies":
        """The stand-ins of a model that was saved with them."""
        dummies = cls()
        try:
            values = json.loads(metadata.get(VALUES_KEY, "{}"))
            for entry in filter(None, metadata.get(NAMES_KEY, "").split("@@")):
                name, _, marker = entry.rpartition("@")
                scale, offset = values[name]
                if not (0 < np.float32(scale) < math.inf and abs(int(offset)) < 2**31):
                    raise ValueError(f"'{name}' has the scale {scale} and the offset {offset}")
                dummies._names[int(marker)], dummies._real[int(marker)] = name, (float(scale), int(offset))
        except (LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
            raise ModelError(
                f"the model's scales and offsets are stand-ins, and its metadata key {VALUES_KEY} does not "
                f"give each name in {NAMES_KEY} a real [scale, offset] ({error})."
            ) from None
        return dummies

    @property
    def metadata(self) -> dict[str, str]:
        if not self._names:
            return {}
        return {
            NAMES_KEY: "".join(f"{name}@{marker}@@" for marker, name in self._names.items()),
            VALUES_KEY: json.dumps({name: self._real[marker] for marker, name in self._names.items()}),
        }

    def substitute(self, function: ir.Function) -> None:
        """Types that the model's inputs, outputs or weights have stay real, as passes compute with those."""
        varying: set[Node] = set(function.inputs)
        first_with: dict[Quantization, Node] = {}
        fixed: set[Quantization | None] = set()
        for node in function.in_order():
            if not varying.isdisjoint(node.operands):
                varying.add(node)
            if node not in varying or isinstance(node, ir.Placeholder | ir.Save | ir.LookupTable):
                fixed.update(each.type.quantization for each in (node, *node.operands))
            elif (quantization := node.type.quantization) and not self._is_dummy(quantization):
                first_with.setdefault(quantization, node)
        stand_ins = {}
        for real, node in first_with.items():
            if real not in fixed:
                marker = len(self._names)
                self._names[marker] = f"{node.name.replace('@@', '@')}:0"
                self._real[marker] = real.scale, real.offset
                stand_ins[real] = Quantization(real.kind, DUMMY_SCALE, marker)
        retype(function, lambda each: stand_ins.get(each, each))

    def restore(self, function: ir.Function) -> None:
        if self._names:
            retype(function, self._real_type)

    def _is_dummy(self, quantization: Quantization) -> bool:
        return quantization.scale == DUMMY_SCALE and quantization.offset in self._real

    def _real_type(self, each: Quantization) -> Quantization:
        return Quantization(each.kind, *self._real[each.offset]) if self._is_dummy(each) else each
