"""A loaded model, which gives a function for each set of input shapes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, TensorSpec
from glowcfg.engine.onnx.graph import Graph
from glowcfg.engine.onnx.importer import Importer
from glowcfg.engine.onnx.operators.bags import recognise_bags
from glowcfg.errors import InputError, ModelError


class Imported(NamedTuple):
    function: ir.Function
    deciding: tuple[str, ...]  # the function holds only for these inputs' present values


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    metadata: dict[str, str]

    @property
    def static(self) -> list[str]:
        """The inputs that are bound once, as weights."""
        return []

    def import_function(self, types: Mapping[str, ir.Type], values: Mapping[str, Array]) -> Imported:
        """A fresh function, in a module of its own. Imports share the weights' payloads.

        An optional input that `types` leaves out takes the model's default. `values` holds as many of the
        inputs' values as are at hand; `ValuesNeeded` is raised if a shape depends on another.
        """
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class StandardModel(Model):
    graph: Graph

    def import_function(self, types: Mapping[str, ir.Type], values: Mapping[str, Array]) -> Imported:
        for name, spec in self.inputs.items():
            if name not in types and not spec.optional:
                raise InputError(f"input '{name}' is missing; expected {spec}")
        function = ir.Module().create_function(self.name)
        inputs = {name: ir.Placeholder(types[name]).named(name) for name in self.inputs if name in types}
        for placeholder in inputs.values():
            function.add(placeholder)
        importer = Importer(values)
        results = dict(zip(self.graph.outputs, importer.run_main(self.graph, inputs), strict=True))
        for name, result in results.items():
            if not isinstance(result, ir.Node):
                raise ModelError(f"output '{name}' is not a tensor")
            function.save(result, name)
        recognise_bags(function)
        return Imported(function, tuple(name for name in inputs if name in importer.known.deciding))
