"""What a configuration makes narrow in a workload's model."""

from collections.abc import Mapping

from glowcfg.engine.diagnosis.choices import Choices
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.flags.quantization import quantizes
from glowcfg.engine.runtime import program_of
from glowcfg.engine.tools.workload import Workload


def narrows(config: GlowConfig) -> bool:
    """Whether it asks for nodes or weights in a narrower type."""
    return config.fp16.convert_to_fp16 or quantizes(config.quantization) or config.quantization.dynamic


def choices_of(workload: Workload, config: GlowConfig) -> tuple[Choices, Mapping[str, str]]:
    """For the first batch, with what each flag did up to then."""
    with workload.trial(config, compiled=False) as network:
        backends = program_of(network).compiler.backends.values()
        backend = max(backends, key=lambda each: each.kind.shares_memory)
        return Choices(workload.model, workload.batches.first, backend), backend.journal.effects
