"""glowcfg's own flags, defined as any application defines its own."""

from glowcfg import conf
from glowcfg.flags import Config, rule
from glowcfg.flags.glow.cpu import CpuFlags
from glowcfg.flags.glow.dag_optimizer import DagOptimizerFlags
from glowcfg.flags.glow.debug import DebugFlags
from glowcfg.flags.glow.fp16 import Fp16Flags
from glowcfg.flags.glow.fp32 import Fp32Flags
from glowcfg.flags.glow.generic import GenericFlags
from glowcfg.flags.glow.interpreter import InterpreterFlags
from glowcfg.flags.glow.nnpi import NnpiFlags
from glowcfg.flags.glow.onnxifi import OnnxifiFlags
from glowcfg.flags.glow.pipeline import PipelineFlags
from glowcfg.flags.glow.quantization import QuantizationFlags
from glowcfg.flags.glow.runtime import RuntimeFlags
from glowcfg.flags.glow.sparsenn import SparseNNFlags
from glowcfg.flags.glow.torch_glow import TorchGlowFlags

__all__ = ["GlowConfig"]


class GlowConfig(Config, conf=conf.__path__[0]):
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
