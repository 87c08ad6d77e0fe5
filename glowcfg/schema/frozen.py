"""Lists, mappings and dataclasses that cannot be changed, and so can be hashed and shared."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, cast

from glowcfg.schema.hooks import copied_attributes
from glowcfg.schema.node import fields_of
from glowcfg.schema.words import escape_interpolations

if TYPE_CHECKING:
    from omegaconf import DictConfig


def refuse_change(*arguments: object, **keywords: object) -> NoReturn:
    raise TypeError("a configuration is immutable. Change a copy, or use replace() or set_flags().")


class FrozenList(list[Any]):
    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[object, ...]:
        return FrozenList, (list(self),)

    __setitem__ = __delitem__ = __iadd__ = __imul__ = refuse_change
    append = extend = insert = pop = remove = clear = sort = reverse = refuse_change


class FrozenDict(dict[Any, Any]):
    """Its keys can also be read as attributes, as a DictConfig's can."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[object, ...]:
        return FrozenDict, (dict(self),)

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no key {name}. The keys are {', '.join(map(str, self))}.")
        return self[name]

    def to_omegaconf(self) -> "DictConfig":
        return to_omegaconf(self)

    __setitem__ = __delitem__ = __ior__ = refuse_change
    pop = popitem = setdefault = update = clear = refuse_change


def to_omegaconf(value: object) -> "DictConfig":
    """A mapping, group, record or list for `hydra.utils.instantiate`. Secrets in it are not masked."""
    from omegaconf import OmegaConf  # late, since it is slow to import

    return cast("DictConfig", OmegaConf.create(_thawed(value), flags={"allow_objects": True}))


def _thawed(value: object) -> Any:
    if isinstance(value, str):
        return escape_interpolations(value)
    if isinstance(value, list | tuple):
        return [_thawed(item) for item in value]
    members = value if isinstance(value, dict) else fields_of(value)
    return value if members is None else {key: _thawed(member) for key, member in members.items()}


def plain_class_of(value: object) -> type:
    """Its class as the program wrote it."""
    return getattr(type(value), "__plain__", type(value))


def frozen_subclass(
    kind: type, describe: Callable[[Any], str], reduce: Callable[[Any], tuple[object, ...]]
) -> type:
    """The class that a dataclass's instance is given once it is made. It equals the plain instances."""

    def refuse(self: object, name: str, value: object = None) -> NoReturn:
        raise AttributeError(
            f"cannot set {name}: a configuration is immutable. Use replace() or set_flags()."
        )

    def equals(self: object, other: object) -> bool:
        return plain_class_of(other) is kind and all(
            getattr(self, name) == getattr(other, name) for name in fields_of(self) or ()
        )

    def hashed(self: object) -> int:
        if hasattr(kind, "__post_init__"):  # which may put anything in the fields
            return hash(kind)
        return hash(tuple((fields_of(self) or {}).values()))

    members = {
        "__slots__": (),
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__plain__": kind,
        "__new__": lambda cls, *values, **named: kind(*values, **named),  # for dataclasses.replace
        "__dict__": property(copied_attributes),
        "__setattr__": refuse,
        "__delattr__": refuse,
        "__eq__": equals,
        "__hash__": hashed,
        "__repr__": describe,
        "__reduce_ex__": lambda self, protocol: reduce(self),
    }
    return type(kind.__name__, (kind,), members)
