"""A seed's settings. Two keys hold what a file will: the pipeline's entries, and the devices' backends."""

import json
import random

import glowcfg
from glowcfg.engine.backends.cpu.target import OWN_PASSES
from glowcfg.engine.backends.processor import supported_isas
from glowcfg.engine.passes.names import GLOW_PASSES
from glowcfg.engine.passes.pipeline import Convergence, DceMode, Entry
from glowcfg.engine.tools.calibration import calibrate

_EITHER = (False, True)
_FEW_BINS = glowcfg.GlowConfig({"quantization.histogram_bins": 4})  # quicker to read
#: How often each group of settings is drawn, and the choices for its flags.
_GROUPS = (
    (1, {"cpu.isa": supported_isas(), "cpu.threads": (1, 1, 2, 3)}),
    (0.3, {"generic.sink_tanh_below_concat": _EITHER, "pipeline.hoist_tanh_above_split": _EITHER}),
    (0.08, {"generic.enable_quant_param_changes": [False]}),
    (0.05, {"generic.delay_and_record_constant_modification": [True]}),
    (0.05, {"pipeline.optimize": [False]}),
    (0.05, {"pipeline.stop_after": range(220)}),
    (0.03, {"pipeline.mode": ["train"]}),
    (0.04, {"cpu.matmul_precision": ["bf16"]}),
    (0.03, {"quantization.tables": ["int8"]}),
    (0.07, {"onnxifi.backend_name": ["Habana"]}),
    (
        0.1,
        {
            "onnxifi.backend_name": ["Interpreter"],
            "interpreter.lower_batch_matmul": _EITHER,
            "interpreter.lower_layer_normalization": _EITHER,
        },
    ),
    (
        0.1,
        {
            "onnxifi.backend_name": ["NNPI"],
            "nnpi.num_parallel_chunks": (0, 2, 3),
            "nnpi.lower_all_batch_matmul": _EITHER,
            "nnpi.disable_transforms": _EITHER,
        },
    ),
    (
        0.12,
        {
            "fp16.convert_to_fp16": [True],
            "fp16.clip_to_fp16": _EITHER,
            "fp16.skip_inputs_on_clip_to_fp16": _EITHER,
            "fp16.convert_constants_to_fp16": _EITHER,
            "fp16.convert_placeholders_to_fp16": _EITHER,
            "fp16.skip_bias_fp32_to_fp16_convert": _EITHER,
            "fp16.clip_quant_range_to_fp16": _EITHER,
        },
    ),
    (
        0.08,
        {
            "quantization.load_profile": ["profile.yaml"],
            "quantization.schema": ("asymmetric", "symmetric", "symmetric_with_uint8"),
            "quantization.channelwise": _EITHER,
            "quantization.rowwise": _EITHER,
        },
    ),
    (
        0.15,
        {
            "generic.num_devices": (2, 3, 4),
            "generic.saturate_host": _EITHER,
            "generic.enable_load_balanced_partitioning": _EITHER,
            "runtime.cpu_memory": (0, 2, 8, 32, 128),
            "runtime.enable_p2p": _EITHER,
            "runtime.enable_drt": _EITHER,
        },
    ),
    (
        0.08,
        {
            "generic.num_devices": (2, 3),
            "dag_optimizer.enabled": [True],
            "dag_optimizer.num_parallel_chunks": (1, 2, 3),
            "dag_optimizer.placement_tagging_algorithm": ("EarliestFinish", "EvenMemory", "Pipeline"),
            "dag_optimizer.parallelization_tagging_algorithm": ("Data", "Model", "Auto"),
        },
    ),
    (0.03, {"generic.num_devices": (2, 3), "sparsenn.enabled": [True], "sparsenn.add_sls_concats": _EITHER}),
)


def settings_for(seed, sample):
    rng, flags = random.Random(f"settings {seed}"), {}
    for share, group in _GROUPS:
        if rng.random() < share:
            flags |= {key: rng.choice(choices) for key, choices in group.items()}
    if rng.random() < 0.2:
        flags["pipeline.disable"] = rng.sample([*GLOW_PASSES, *OWN_PASSES], rng.randrange(1, 25))
    if rng.random() < 0.25 or sample.passes:
        names = [
            *(name for name in sample.passes if name in GLOW_PASSES),
            *rng.sample(GLOW_PASSES, rng.choice((5, 15, 40))),
        ]
        flags["pipeline.file"] = [(name, rng.choice(list(Convergence)).value) for name in names]
    if backend := flags.get("onnxifi.backend_name"):
        if backend != "Interpreter" and rng.random() < 0.7:  # a CPU takes what the accelerator cannot
            flags["runtime.device_file"] = [flags.pop("onnxifi.backend_name"), "CPU"]
            flags.pop("generic.num_devices", None)
        flags.pop("runtime.cpu_memory", None)
    return flags | sample.flags


def configured(flags, sample, folder):
    """The configuration, once the files that it names are in `folder`."""
    flags = dict(flags)
    if entries := flags.pop("pipeline.file", None):
        pipeline = [Entry(name, Convergence(mode), dce=DceMode.NONE).to_dict() for name, mode in entries]
        flags["pipeline.file"] = folder / "pipeline.yaml"
        flags["pipeline.file"].write_text(json.dumps(pipeline))
    if backends := flags.pop("runtime.device_file", None):
        devices = [{"name": name, "backendName": name, "parameters": ""} for name in backends]
        flags["runtime.device_file"] = folder / "devices.yaml"
        flags["runtime.device_file"].write_text(json.dumps(devices))
    if name := flags.get("quantization.load_profile"):
        flags["quantization.load_profile"] = calibrate(sample.model, sample.batches, folder / name, _FEW_BINS)
    return glowcfg.GlowConfig(flags)
