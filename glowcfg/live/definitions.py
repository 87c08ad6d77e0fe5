"""The flags that a program has defined so far."""

from contextlib import suppress

from glowcfg.composition.config import Config, declaration_of
from glowcfg.errors import SettingsError
from glowcfg.live.execution import Execution
from glowcfg.schema.definition import Definition
from glowcfg.schema.registry import Registry


class Definitions:
    """Its user holds the lock."""

    def __init__(self, kind: type[Config]) -> None:
        #: For looking names up. Whoever keeps a registry takes `shared()`.
        self.registry = declaration_of(kind).registry
        self._is_shared = True
        #: What defined each single flag. A parent's flag, which a worker may yet define itself, has none.
        self._executions: dict[str, Execution] = {}

    def shared(self) -> Registry:
        """The next definition then goes into a copy."""
        self._is_shared = True
        return self.registry

    def add(self, definition: Definition, execution: Execution) -> None:
        """A module that runs again replaces its own definitions."""
        registry, first = self._own(), self.registry.find(definition.key)
        if first and first.key == definition.key and self._gives_way(first, definition, execution):
            registry.replace(first, definition)
        else:
            registry.add(definition)
        self._executions[definition.key] = execution

    def borrow(self, definition: Definition) -> None:
        with suppress(SettingsError):  # the worker has a flag of its own by that name
            self._own().add(definition)

    def is_own(self, key: str) -> bool:
        return key in self._executions

    def change_class(self, kind: type[Config]) -> None:
        """Takes a class's flags beside those that this process defined singly."""
        singles = [it for it in self.registry.singles if self.is_own(it.key)]
        registry = declaration_of(kind).registry
        registry = registry.copy() if singles else registry
        for definition in singles:
            registry.add(definition)
        self.registry, self._is_shared = registry, True

    def _own(self) -> Registry:
        if self._is_shared:
            self.registry, self._is_shared = self.registry.copy(), False
        return self.registry

    def _gives_way(self, first: Definition, second: Definition, now: Execution) -> bool:
        then = self._executions.get(first.key)
        if then is None:
            return any(first is single for single in self.registry.singles)
        is_same_module = first.place.module == second.place.module and then.module == now.module
        return is_same_module and then.code is not now.code
