"""Runs the glowcfg program in a process of its own, under a handicap."""

import ctypes
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from glowcfg.engine.commands.main import main

_CAPABILITY_VERSION_3 = 0x20080522

# Children start from a process that has done the slow imports, and has none of the tests' threads.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["pytest", "glowcfg.engine.api", "glowcfg.engine.commands.main", "hydra", "jinja2", "rich.table"]
)


class Ending(NamedTuple):
    status: int
    err: str


def glowcfg(*arguments, handicap=None):
    reader, writer = _CONTEXT.Pipe(duplex=False)
    child = _CONTEXT.Process(target=_run, args=(arguments, handicap, dict(os.environ), writer))
    child.start()
    writer.close()
    with open(reader.fileno(), closefd=False) as stream:
        err = stream.read()
    child.join()
    assert "Traceback" not in err, err
    return Ending(child.exitcode, err)


def _run(arguments, handicap, environment, err):
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(err.fileno(), 2)
    signal.alarm(300)  # a hang ends as a failure
    if handicap:
        handicap()
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115 (buffered, and knows what it now writes to)
    sys.exit(main(arguments))


def disk_full_after(size):
    """Each file takes this many bytes, and then its writes fail."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def killed_after(size):
    """The kernel ends the process, with no cleaning up, in the write that takes a file past this size."""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    disk_full_after(size)


def unprivileged():
    """Gives up the capabilities by which root ignores permissions. Another user might not reach Python."""
    header, none = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).capset(header, none) == 0


def output_full(descriptor=1):
    os.dup2(os.open("/dev/full", os.O_WRONLY), descriptor)


def working_directory_removed():
    folder = tempfile.mkdtemp(dir=Path.cwd())
    os.chdir(folder)
    Path(folder).rmdir()


def pipe_closed(*descriptors):
    reader, writer = os.pipe()
    os.close(reader)
    for descriptor in descriptors:
        os.dup2(writer, descriptor)


def capped(memory, seconds):
    """Seconds of the processor, which other work on the machine does not use up."""
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
