"""Notes which keys of a DictConfig a program reads.

OmegaConf has many ways to a value, but each ends at the node's `_val`, so that is what is watched. A way
that nobody thought of then counts as a read. Only the exceptions are listed: printing, and copying out.
This file and `nodes` hold all that we use of OmegaConf's private names.
"""

import functools
import os
import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import yaml
from omegaconf import Container, DictConfig, Node, OmegaConf, UnionNode, ValueNode
from omegaconf.basecontainer import BaseContainer

from glowcfg.apps.answers import Answers
from glowcfg.apps.nodes import full_key_of, members_of
from glowcfg.apps.tags import TAG, Tag, Use, tag_config
from glowcfg.reads.handouts import note_saved
from glowcfg.reads.ledger import ReadLedger
from glowcfg.reads.printing import is_only_printed
from glowcfg.schema.node import key_text

#: Hydra 1.4's `instantiate` goes through the whole config in this function, only to set a flag.
_FLAG_SETTING = ("_read_only_config_tree",)
#: OmegaConf 2.4 lists a mapping's keys in these, only to suggest one in an error.
_SUGGESTING = ("_validate_get", "_get_node")
_PICKLING_FOR_WORKERS = ("multiprocessing.reduction", "joblib.externals.loky.backend.reduction")


_use: ContextVar[Use] = ContextVar("glowcfg.use", default=Use.READ)
#: The tags that are touched while a config is printed, or `OmegaConf.resolve` works out one interpolation.
_touched: ContextVar[list[Tag] | None] = ContextVar("glowcfg.touched", default=None)
#: Each mapping that was written as YAML, by its names. A program may load that again.
_PRINTED: dict[frozenset[str], set[Tag]] = {}
#: Those of the job that this process has composed last.
_ANSWERS: list[Answers] = []


def keep_answers(answers: Answers) -> None:
    _ANSWERS[:] = [answers]


def track(config: DictConfig, ledger: ReadLedger, added: Collection[str] = ()) -> WeakSet[Tag]:
    """From now on, the ledger learns what is read of the config and of its copies.

    `added` holds the keys that would not be there without the user's settings. Those may act by their names
    alone, as in `for name in config.loggers`. A list counts as one value.
    """
    _install()
    tags = tag_config(config, ledger, added)
    _note_printed(config)  # Hydra writes it into the run folder
    return tags


@contextmanager
def _using(use: Use) -> Iterator[None]:
    token = _use.set(use)
    try:
        yield
    finally:
        _use.reset(token)


@contextmanager
def _collecting(touched: list[Tag]) -> Iterator[None]:
    token = _touched.set(touched)
    try:
        yield
    finally:
        _touched.reset(token)


def untracked() -> Any:
    """A context in which looking at a config counts for nothing."""
    return _using(Use.NONE)


def _is_counted() -> bool:
    return _use.get() in (Use.READ, Use.COPY)


def _touch(state: dict[str, Any], tag: Tag) -> None:
    use = _use.get()
    if use is Use.READ and tag.use is Use.READ:
        tag.note_read()
        state[TAG] = None  # so that further reads cost next to nothing
    elif use is Use.READ or use is Use.COPY:
        tag.note_copied()
        if use is Use.READ:  # an added mapping, of which there is no more to learn by holding it again
            state[TAG] = Tag(tag.token, tag.keys, Use.NONE, tag.added)
    if tag.use is Use.READ and (touched := _touched.get()) is not None:
        touched.append(tag)


def _get_value(node: ValueNode) -> object:
    state = node.__dict__
    if tag := state.get(TAG):
        _touch(state, tag)
    try:
        return state["_val"]
    except KeyError:
        raise AttributeError("_val") from None


def _set_value(node: ValueNode, value: object) -> None:
    node.__dict__["_val"] = value


def _content_of(node: Node) -> object:
    state = node.__dict__
    tag = state.get(TAG)
    if tag and tag.use is not Use.NONE and _is_counted() and not _is_within(_FLAG_SETTING):
        _touch(state, tag)
    return state["_content"]


def _listing(usual: Any, mapping: Any) -> Any:
    tag = vars(mapping).get(TAG)
    if tag and tag.added and _is_counted() and not _is_within(_FLAG_SETTING + _SUGGESTING):
        tag.note_copied(tag.added)
    return usual(mapping)


def _is_within(functions: tuple[str, ...]) -> bool:
    """Whether one of them has called us, with nothing but OmegaConf in between."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith((__name__, "omegaconf.")):
        frame = frame.f_back
        if frame.f_code.co_name in functions:
            return True
    return False


def _masking(usual: Any, conf: Any, keys: Any) -> Any:
    """It looks at every value, but copies only some. Hydra gets its own node so."""
    with untracked():
        copy = usual(conf, keys)
    if _use.get() is not Use.NONE:
        for name in members_of(copy):
            if tag := vars(members_of(conf)[name]).get(TAG):
                tag.note_copied()
    return copy


def _assigning(usual: Any, mapping: DictConfig, key: Any, value: Any) -> None:
    """Only a plain value in the place of another is no read. A key that the user added lets it pass."""
    state = vars(mapping)
    node = state["_content"].get(key) if isinstance(state["_content"], dict) else None
    own, tag = state.get(TAG), vars(node).get(TAG) if isinstance(node, ValueNode) else None
    is_plain = isinstance(value, str | int | float | None) and _use.get() is Use.READ
    if not (is_plain and own and tag and tag.use is Use.READ and tag.keys[0] not in own.added):
        usual(mapping, key, value)
        return
    with untracked():
        usual(mapping, key, value)
    vars(node)[TAG] = None
    tag.note_overwritten()


def _has_members(mapping: DictConfig) -> bool:
    """`if config.trainer:` would otherwise count the keys, and an added one might then have acted."""
    tag, content = vars(mapping).get(TAG), vars(mapping)["_content"]
    has_others = tag and isinstance(content, dict) and len(content) > len(tag.added)
    return bool(has_others or len(mapping))


def _counting_as(use: Use, usual: Any, *arguments: Any, **named: Any) -> Any:
    """Within printing or copying, the outer purpose stands."""
    with _using(use if _use.get() is Use.READ else _use.get()):
        return usual(*arguments, **named)


def _printing(usual: Any, cfg: Any, *arguments: Any, **named: Any) -> Any:
    """The text also holds what interpolations lead to, which may lie outside the printed part."""
    touched: list[Tag] = []
    with _collecting(touched):
        text = _counting_as(Use.NONE, usual, cfg, *arguments, **named)
    if isinstance(cfg, Container) and (whole := vars(cfg).get(TAG)):
        whole.take_in(touched)
        _note_printed(cfg)
        if _use.get() is not Use.NONE and not is_only_printed():
            whole.note_copied()
    elif _use.get() is not Use.NONE:
        for tag in touched:
            tag.note_copied()
    return text


def _saving(usual: Any, config: Any, f: Any, *arguments: Any, **named: Any) -> None:
    usual(config, f, *arguments, **named)
    path = f if isinstance(f, str | os.PathLike) else getattr(f, "name", None)
    if (
        isinstance(config, Container)
        and isinstance(path, str | os.PathLike)
        and (tag := vars(config).get(TAG))
    ):
        note_saved(path, tag.note_copied)


def _parsing_again(usual: Any, *arguments: Any, **named: Any) -> Any:
    for tag in (tag for tags in _PRINTED.values() for tag in tags if tag.keys == ("",)):
        tag.note_copied()
    return usual(*arguments, **named)


def _describing(usual: Any, config: Container) -> Any:
    """The text of a config may be parsed or hashed, unless the whole of it goes straight to the log."""
    tag = vars(config).get(TAG)
    is_logged = tag and tag.keys == ("",) and is_only_printed()
    return _counting_as(Use.NONE if is_logged else Use.COPY, usual, config)


def _note_printed(config: Container) -> None:
    if tag := vars(config).get(TAG):
        _PRINTED.setdefault(frozenset(members_of(config)) - {"hydra"}, set()).add(tag)


def _loading(usual: Any, *arguments: Any, **named: Any) -> Any:
    return _as_loaded(usual(*arguments, **named))


def _loading_all(usual: Any, *arguments: Any, **named: Any) -> Iterator[Any]:
    return (_as_loaded(document) for document in usual(*arguments, **named))


def _as_loaded(loaded: Any) -> Any:
    """YAML that has the keys of a printed mapping is taken for a copy of it."""
    if isinstance(loaded, dict | list) and _use.get() is not Use.NONE:
        names = loaded if isinstance(loaded, dict) else range(len(loaded))
        for tag in _PRINTED.get(frozenset(map(key_text, names)), ()):
            tag.note_copied()
    return loaded


def _interpolating(usual: Any, container: Container, *, value: Node, **named: Any) -> Any:
    """`OmegaConf.resolve` puts the result in the node, which then stands for all that went into it."""
    if _use.get() is not Use.RESOLVE:
        return usual(container, value=value, **named)
    touched = [tag] if (tag := vars(value).get(TAG)) else []
    with _collecting(touched), _using(Use.COPY):
        result = usual(container, value=value, **named)
    if isinstance(result, Container) and (whole := vars(result).get(TAG)):
        whole.note_copied()
    if touched:
        keys = tuple(dict.fromkeys(key for it in touched for key in it.keys))
        vars(value)[TAG] = joint = Tag(touched[0].token, keys, Use.READ)
        joint.note_copied()  # OmegaConf may put another node in its place
    return result


def _calling_resolver(
    usual: Any, container: Container, *, inter_type: str, inter_args: tuple[object, ...], **named: Any
) -> Any:
    """A resolver that is called for printing may keep its answer, and not look again for the program."""
    with _using(Use.COPY if _use.get() is Use.NONE else _use.get()):
        fresh = usual(container, inter_type=inter_type, inter_args=inter_args, **named)
    if not _ANSWERS or inter_type.startswith("oc."):
        return fresh
    return _ANSWERS[0].answer(full_key_of(named["node"]), inter_type, inter_args, fresh)


def _copying_value(usual: Any, node: ValueNode, res: ValueNode, memo: Any) -> None:
    """The value is only handed on, so the copy gets the tag."""
    if _use.get() is Use.NONE:  # as it mostly is, within a container's copy
        usual(node, res, memo)
    else:
        with untracked():
            usual(node, res, memo)
    if tag := vars(node).get(TAG):
        vars(res)[TAG] = tag


def _copying_container(usual: Any, node: Node, memo: Any) -> Any:
    with untracked():
        copy = usual(node, memo)
    if tag := vars(node).get(TAG):
        vars(copy)[TAG] = tag
    return copy


def _pickling(usual: Any, node: Node) -> Any:
    """A pickle may go anywhere, so it holds nothing of ours, unless it is for a worker on this machine."""
    state = usual(node)
    if tag := state.pop(TAG, None):
        if _pickler() in _PICKLING_FOR_WORKERS:
            state[TAG] = _TravellingTag(tag)
        elif _use.get() is not Use.NONE:
            tag.note_copied()
    return state


def _pickler() -> str:
    """The module that has asked for the pickle."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    modules = (frame.f_globals.get("__name__", "") for frame in frames)
    return next(
        (it for it in modules if not it.startswith((__name__, "omegaconf.")) and "cloudpickle" not in it), ""
    )


class _TravellingTag:
    """Becomes the tag again in a worker, and has that process track reads too."""

    def __init__(self, tag: Tag) -> None:
        self.tag = tag

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_worker, (self.tag,)


def _in_worker(tag: Tag) -> Tag:
    _install()
    return tag


def _kinds(kind: type[Node]) -> Iterator[type[Node]]:
    yield kind
    for inner in kind.__subclasses__():
        yield from _kinds(inner)


def _wrap(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    usual = getattr(owner, name)

    @functools.wraps(usual)
    def wrapped(*arguments: Any, **named: Any) -> Any:
        return hook(usual, *arguments, **named)

    setattr(owner, name, staticmethod(wrapped) if owner is OmegaConf else wrapped)


@functools.cache
def _install() -> None:
    """The hooks stay, and note no read of a config that has no tags."""
    ValueNode._val = property(_get_value, _set_value)
    ValueNode._value = _get_value  # type: ignore[method-assign, assignment]  # spares most reads the property
    BaseContainer._value = _content_of  # type: ignore[method-assign, assignment]
    DictConfig.__bool__ = _has_members  # type: ignore[attr-defined]
    copying = functools.partial(_counting_as, Use.COPY)
    for name in ("to_container", "to_object", "create", "merge", "unsafe_merge"):
        _wrap(OmegaConf, name, copying)
    _wrap(BaseContainer, "merge_with", copying)
    _wrap(BaseContainer, "__repr__", _describing)
    _wrap(OmegaConf, "save", _saving)
    _wrap(OmegaConf, "from_cli", _parsing_again)
    _wrap(OmegaConf, "resolve", functools.partial(_counting_as, Use.RESOLVE))
    _wrap(OmegaConf, "missing_keys", functools.partial(_counting_as, Use.NONE))
    _wrap(OmegaConf, "to_yaml", _printing)
    _wrap(OmegaConf, "masked_copy", _masking)
    _wrap(yaml, "load", _loading)
    _wrap(yaml, "load_all", _loading_all)
    _wrap(DictConfig, "_set_item_impl", _assigning)
    _wrap(Container, "_resolve_interpolation_from_parse_tree", _interpolating)
    _wrap(Container, "_evaluate_custom_resolver", _calling_resolver)
    _wrap(DictConfig, "keys", _listing)
    _wrap(DictConfig, "__len__", _listing)
    _wrap(ValueNode, "_deepcopy_impl", _copying_value)
    for kind in _kinds(Node):  # type: ignore[type-abstract]
        if "__getstate__" in vars(kind):
            _wrap(kind, "__getstate__", _pickling)
        if "__deepcopy__" in vars(kind) and issubclass(kind, Container | UnionNode):
            _wrap(kind, "__deepcopy__", _copying_container)
