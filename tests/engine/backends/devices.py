"""Takes graphs through an accelerator's stages, as the runtime does."""

import subprocess
from pathlib import Path

import numpy as np

from glowcfg.engine.backends import BACKENDS
from glowcfg.engine.backends.processor import Processor
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import optimize
from glowcfg.engine.reference.quantization import real
from tests.engine.passes.graphs import function_of, random_inputs, run

EXAMPLES = Path(__file__).parents[3] / "docs/examples"
_PROCESSOR = Processor(threads=1)


def backend(settings=None, kind="NNPI", folder=Path()):
    return BACKENDS[kind](GlowConfig(settings or {}), Journal(folder), _PROCESSOR)


def with_options(**options):
    return {"generic.backend_specific_opts": ",".join(f"{key}={value}" for key, value in options.items())}


class Compiled:
    def __init__(self, *outputs, settings=None, kind="NNPI", folder=Path(), optimized=False):
        """Unless `optimized`, only lowering and the device's own transforms touch the graph."""
        self.backend = device = backend({"pipeline.optimize": optimized} | (settings or {}), kind, folder)
        self.original, self.function = function_of(*outputs), function_of(*outputs)
        optimize(self.function, device.config, device.target, device.journal)
        device.transform(self.function)
        self.executable = device.compile(self.function)
        self.kinds, self.effects = self.function.count_kinds(), device.journal.effects

    @property
    def network(self):
        return self.executable.network

    def layers(self, type):
        return [layer for layer in self.network.layers if layer.type == type]

    def check(self, error=0.0, **given):
        """The device agrees with the reference on the graph as it was."""
        inputs = random_inputs(self.original) | {name: np.asarray(each) for name, each in given.items()}
        expected, found = run(self.original, inputs), self.executable.run(inputs)
        assert found.keys() == expected.keys()
        for save in self.original.saves:
            values, wanted = real(found[save.output.name], save.type), expected[save.output.name]
            assert (found[save.output.name].dtype, values.shape) == (save.type.dtype, wanted.shape)
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1) if wanted.dtype.kind == "f" else 0
            np.testing.assert_allclose(values, wanted, rtol=0, atol=error + 2e-5 * largest)
        return self


def build_library(source, library):
    options = ["-shared", "-fPIC", "-O2", "-Wall", "-Wextra", "-Werror", f"-I{EXAMPLES}"]
    subprocess.run(["cc", *options, source, "-lm", "-o", library], check=True)
    return str(library)
