"""glowcfg's own flags, defined as any application defines its own."""

from typing import NewType, cast

from glowcfg import Config, Need, conf, rule
from glowcfg.composition.config import declaration_of
from glowcfg.engine.flags.cpu import CpuFlags
from glowcfg.engine.flags.dag_optimizer import DagOptimizerFlags
from glowcfg.engine.flags.debug import DebugFlags
from glowcfg.engine.flags.fp16 import Fp16Flags
from glowcfg.engine.flags.fp32 import Fp32Flags
from glowcfg.engine.flags.generic import GenericFlags
from glowcfg.engine.flags.interpreter import InterpreterFlags
from glowcfg.engine.flags.marks import FlagScope, Mark
from glowcfg.engine.flags.nnpi import NnpiFlags
from glowcfg.engine.flags.onnxifi import OnnxifiFlags
from glowcfg.engine.flags.pipeline import PipelineFlags
from glowcfg.engine.flags.quantization import QuantizationFlags
from glowcfg.engine.flags.runtime import RuntimeFlags
from glowcfg.engine.flags.sparsenn import SparseNNFlags
from glowcfg.engine.flags.torch_glow import TorchGlowFlags
from glowcfg.errors import did_you_mean

__all__ = ["FLAGS", "FlagKey", "GlowConfig", "flag_key", "marked", "scope_of"]


class GlowConfig(Config, conf=conf.__path__[0], library="glowcfg"):
    """The settings of the compiler and its runtime."""

    generic: GenericFlags
    fp16: Fp16Flags
    fp32: Fp32Flags
    debug: DebugFlags
    sparsenn: SparseNNFlags
    dag_optimizer: DagOptimizerFlags
    nnpi: NnpiFlags
    interpreter: InterpreterFlags
    torch_glow: TorchGlowFlags
    onnxifi: OnnxifiFlags
    runtime: RuntimeFlags
    pipeline: PipelineFlags
    quantization: QuantizationFlags
    cpu: CpuFlags

    @rule
    def _saved_dag_can_be_completed(self) -> None:
        keeps_constants = (
            self.onnxifi.save_dag_with_constants or self.generic.delay_and_record_constant_modification
        )
        if self.onnxifi.save_dag and self.generic.skip_provisioning and not keeps_constants:
            raise ValueError(
                "onnxifi.save_dag with generic.skip_provisioning would lose the folded constants. Also set "
                "onnxifi.save_dag_with_constants=true or generic.delay_and_record_constant_modification=true."
            )


#: The definition of each flag, by its key.
FLAGS = declaration_of(GlowConfig).registry.flags

FlagKey = NewType("FlagKey", str)


def flag_key(key: str) -> FlagKey:
    """How code names a flag. Call it at the top of a module, so that a misspelt key fails on import."""
    if key not in FLAGS:
        raise LookupError(f"the engine has no flag {key}.{did_you_mean(key, FLAGS)}")
    return FlagKey(key)


def scope_of(key: str) -> FlagScope:
    for mark in FLAGS[key].options.get("marks", ()):
        if isinstance(mark, FlagScope):
            return mark
    raise LookupError(f"{key} needs a FlagScope among its marks, to tell users why it did nothing.")


def _check_definitions() -> None:
    """What only the warning about an inert flag would otherwise find wrong."""
    for key, flag in FLAGS.items():
        scope_of(key)
        for need in cast(list[Need], flag.options.get("needs", [])):
            for setting in need.settings:
                flag_key(setting.partition("=")[0])


_check_definitions()


def marked(mark: Mark) -> list[str]:
    return [key for key, flag in FLAGS.items() if mark in flag.options.get("marks", ())]
