"""Where the outputs of a run go: one file, or a folder that never mixes two runs."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from glowcfg.engine.ir import Array
from glowcfg.engine.tools.batches import Batches, is_batch
from glowcfg.engine.tools.tensor_files import holds_batch_outputs, write_tensors
from glowcfg.errors import Error
from glowcfg.files import replacing, will_write
from glowcfg.phrases import counted

_logger = logging.getLogger("glowcfg.files")


@contextmanager
def writing_outputs(path: Path, batches: Batches) -> Iterator[Callable[[str, Mapping[str, Array]], None]]:
    """Gives the function that takes each batch's name and outputs. A folder changes once all have run."""
    if not batches.folder:
        yield lambda name, outputs: write_tensors(path, outputs)
        return
    with ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            others = [each for each in path.iterdir() if is_batch(each) and each.name not in batches.readers]
            drafts = Path(stack.enter_context(TemporaryDirectory(prefix=".glowcfg-", dir=path)))
        except OSError as error:
            raise Error(f"cannot write in {path}: {error.strerror}") from None
        earlier = [each for each in others if each.is_file() and holds_batch_outputs(each)]
        for each in [*(path / name for name in batches.readers), *earlier]:
            will_write(each, "--outputs")
        yield lambda name, outputs: write_tensors(drafts / name, outputs, as_batch=True)
        for each in earlier:
            each.unlink(missing_ok=True)
        for name in batches.readers:
            with (drafts / name).open("rb") as draft, replacing(path / name) as stream:
                shutil.copyfileobj(draft, stream)
            (drafts / name).unlink()
    if earlier:
        _logger.info("Removed %s of an earlier run from %s.", counted(len(earlier), "file"), path)
    if foreign := len(others) - len(earlier):
        _logger.warning("%s also holds %s that this run did not write.", path, counted(foreign, ".npz file"))
