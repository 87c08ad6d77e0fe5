"""A plain compile imports nothing that only other models or settings need."""

import subprocess
import sys

PROGRAM = """
import gc, sys, glowcfg
gc.freeze() if sys.argv[1:] else None
frozen = gc.get_freeze_count()
network = glowcfg.compile("example:cnn")
network.run(network.seeded_inputs())
assert gc.isenabled() and 0.9 * frozen <= gc.get_freeze_count() <= frozen
print(*sys.modules)
"""
UNNEEDED = {
    "hydra",
    "omegaconf",
    "yaml",
    "glowcfg.engine.diagnosis",
    "glowcfg.engine.onnx.export",
    "glowcfg.engine.onnx.operators.microsoft",
    "glowcfg.engine.partition.sparsenn",
    "glowcfg.engine.precision.quantizer",
}


def modules_after_a_run(*arguments):
    return set(subprocess.check_output([sys.executable, "-c", PROGRAM, *arguments], text=True).split())


def test_a_plain_compile_imports_only_what_it_needs():
    modules = modules_after_a_run()
    assert "glowcfg.engine.backends.cpu" in modules and not modules & UNNEEDED


def test_what_a_program_has_frozen_stays_frozen():
    assert modules_after_a_run("freeze")
