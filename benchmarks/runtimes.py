"""glowcfg and its rivals behind one interface. Each is imported only when it is opened."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

Inputs: TypeAlias = Mapping[str, Any]
Run: TypeAlias = Callable[[Inputs], Sequence[Any]]


def open_glowcfg(path: Path, example: Inputs, threads: int, settings: Sequence[str] = ()) -> Run:
    import glowcfg

    network = glowcfg.compile(path, glowcfg.compose([f"cpu.threads={threads}", *settings]))
    return lambda inputs: list(network.run(inputs).values())


def open_onnxruntime(path: Path, example: Inputs, threads: int) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def open_openvino(path: Path, example: Inputs, threads: int, precision: str = "f32") -> Run:
    sys.modules["openvino_telemetry"] = None  # without that package, OpenVINO sends nothing
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in example.items()})
    options = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
    }
    request = core.compile_model(model, "CPU", options).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def open_torch_recommender(threads: int) -> Run:
    """The DLRM that the recommenders were exported from, run eagerly with EmbeddingBag for every form."""
    import torch

    from benchmarks.make_models import Recommender

    torch.set_num_threads(threads)
    model = Recommender().eval()
    even_offsets = torch.arange(Recommender.BATCH).repeat(Recommender.TABLES, 1) * Recommender.BAG

    @torch.inference_mode()
    def run(inputs: Inputs) -> Sequence[Any]:
        tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
        return [model(tensors["dense"], tensors["indices"].flatten(1), tensors.get("offsets", even_offsets))]

    return run


RUNTIMES = {"glowcfg": open_glowcfg, "ONNX Runtime": open_onnxruntime, "OpenVINO": open_openvino}
