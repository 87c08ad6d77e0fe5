import numpy as np

from glowcfg._native import lib
from glowcfg.engine.runtime import program_of
from tests.effects.table import Case, assert_same_outputs, model, row, threads_started_by
from tests.engine.runtime.support import INTERPRETER

IDLE = Case(given=INTERPRETER)


@row(
    "cpu.threads",
    3,
    Case(lambda: model("m (float[99999] x) => (float[99999] y) { y = Tanh (x) }"), {"cpu.threads": 1}),
    idle=IDLE,
)
def starts_workers(off, on):
    assert (threads_started_by(off), threads_started_by(on)) == (0, 2)
    assert_same_outputs(off, on, 0)


@row("cpu.isa", "generic", idle=IDLE)
def runs_the_portable_kernels(off, on):
    [device] = program_of(on.network).machine.devices
    assert device.processor.isa == lib.GC_ISA_GENERIC
    assert_same_outputs(off, on)


@row("cpu.matmul_precision", "bf16", idle=IDLE)
def rounds_the_factors(off, on):
    assert 1e-4 < np.abs(on.output - off.output).max() < 0.05
