"""Loading a model for one configuration, so that any error comes before its weights are read."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TypeAlias

from glowcfg import collector
from glowcfg.engine.flags import GlowConfig, flag_key, marked
from glowcfg.engine.flags.backend_options import FILE_KEY
from glowcfg.engine.flags.marks import Mark
from glowcfg.engine.journal import Journal
from glowcfg.engine.onnx import Model, RoomCheck, WeightBytes, identity
from glowcfg.engine.partition import Card
from glowcfg.engine.partition.shortfall import memory_setting
from glowcfg.errors import ModelError
from glowcfg.files import guarding, note_read, user_path, will_write

_DUMP_PROFILE = flag_key("quantization.dump_profile")

Loader: TypeAlias = Callable[[RoomCheck], Model]

#: The flags whose value is a file that the engine reads.
_BACKEND_OPTIONS = flag_key("generic.backend_specific_opts")
_KERNELS = flag_key("nnpi.injected_ia_op_kernel_path")
#: Fewer bytes are soon read, and the partitioner then names the node that does not fit.
_SLOW_TO_READ = 10**9
_MOST_NARROWING = 16  # from 64 bits to 4


@collector.paused
def open_for(config: GlowConfig, load: Loader, cards: Sequence[Card], journal: Journal) -> Model:
    """The journal will not write over the model, or over a file that a flag names for reading."""
    with guarding(journal.guard):
        for key, name in (files_read(config) | {_KERNELS: str(config[_KERNELS])}).items():
            note_read(user_path(name), f"the file of {key}")
        if name := config.quantization.dump_profile:
            will_write(journal.folder / user_path(name), _DUMP_PROFILE)
        model = load(partial(_require_room, config, cards))
    journal.model_mark = cache(partial(_mark, model, journal.folder))
    return model


def files_read(config: GlowConfig) -> dict[str, str]:
    """The files of settings that flags name, by the flag's key."""
    files = {key: str(config[key]) for key in marked(Mark.NAMES_FILE) if config[key]}
    for option in config.generic.backend_specific_opts.split(","):
        if option.startswith(f"{FILE_KEY}="):
            files[_BACKEND_OPTIONS] = option.partition("=")[2]
    return files


def _mark(model: Model, folder: Path) -> str:
    """The same for a file that was exported again, and for a project that was moved as a whole."""
    source = model.source or str(identity.model_hash(model))
    if isinstance(source, Path):
        source = os.path.relpath(
            os.path.realpath(source.parent) / Path(source.name), os.path.realpath(folder)
        )
    return f"glowcfg model {hashlib.sha256(os.fsencode(source)).hexdigest()[:16]}"


def _require_room(config: GlowConfig, cards: Sequence[Card], weights: WeightBytes) -> None:
    may_narrow = any(key.startswith(("fp16.", "quantization.")) for key in config.changed())
    least, free = weights.least // (_MOST_NARROWING if may_narrow else 1), sum(card.free for card in cards)
    if weights.stored >= _SLOW_TO_READ and least > free:
        setting = memory_setting(cards, weights.stored + max(card.memory - card.free for card in cards))
        raise ModelError(
            f"its weights take {weights.stored:,} bytes, but the devices have {free:,} free. "
            f"The weights alone need {setting}."
        )
