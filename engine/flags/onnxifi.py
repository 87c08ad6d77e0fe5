"""Glow's `onnxifi` namespace."""

from typing import ClassVar

from glowcfg import Group, flag
from glowcfg.engine.flags.scopes import Scope, Scopes, off, on


class OnnxifiFlags(Group):
    """The backend to run on, and the models and tensors to save."""

    backend_name: str = flag(
        "",
        "The kind of device to run on. Empty means CPU.",
        name="glow_onnxifi_backend",
        aliases=["BackendName"],
        writable=False,
        choices=("", "CPU", "Interpreter", "NNPI", "Habana"),
    )
    save_model: bool = flag(
        False,
        "Saves the model as it was loaded, before any pass, with its weights.",
        name="glow_save_onnxifi_model",
        aliases=["SaveModel"],
    )
    save_io: bool = flag(
        False,
        "Saves the inputs and outputs of each run.",
        name="glow_save_onnxifi_io",
        aliases=["SaveIO"],
    )
    save_dag: bool = flag(
        False,
        "Saves the optimised and partitioned network.",
        name="glow_save_onnxifi_dag",
        aliases=["SaveDAG"],
    )
    save_dag_with_constants: bool = flag(
        False,
        "Includes the weights in a saved DAG, so that it can be loaded and run.",
        name="glow_save_onnxifi_dag_with_constants",
        aliases=["SaveDAGWithConstants"],
    )
    save_dag_in_zip_mode: bool = flag(
        False,
        "Saves a DAG as a zip archive, not as text.",
        name="glow_save_onnxifi_dag_in_zip_mode",
        aliases=["SaveDAGInZipMode"],
    )

    _scopes: ClassVar[Scopes] = {
        "backend_name": Scope("the devices that the host opens", off("runtime.device_file", "")),
        "save_model": Scope("a model that goes through the passes"),
        "save_io": Scope("runs", at_run=True),
        "save_dag": Scope("every network"),
        "save_dag_with_constants": Scope("weights", on("onnxifi.save_dag")),
        "save_dag_in_zip_mode": Scope("a DAG that is saved", on("onnxifi.save_dag")),
    }
