"""Glow's `onnxifi` namespace."""

from glowcfg import Group, flag
from glowcfg.engine.flags.marks import FlagScope, Mark
from glowcfg.engine.flags.needs import DEVICE_KINDS, off, on


class OnnxifiFlags(Group):
    """The backend to run on, and the models and tensors to save."""

    backend_name: str = flag(
        "",
        "The kind of device to run on. Empty means CPU.",
        name="glow_onnxifi_backend",
        aliases=["BackendName"],
        writable=False,
        choices=("", *DEVICE_KINDS),
        needs=[off("runtime.device_file", "")],
        marks=[FlagScope("the devices that the host opens"), Mark.SHAPES_HOST],
    )
    save_model: bool = flag(
        False,
        "Saves the model as it was loaded, before any pass, with its weights.",
        name="glow_save_onnxifi_model",
        aliases=["SaveModel"],
        marks=[FlagScope("a model that goes through the passes")],
    )
    save_io: bool = flag(
        False,
        "Saves the inputs and outputs of each run.",
        name="glow_save_onnxifi_io",
        aliases=["SaveIO"],
        marks=[FlagScope("runs", at_run=True)],
    )
    save_dag: bool = flag(
        False,
        "Saves the optimised and partitioned network.",
        name="glow_save_onnxifi_dag",
        aliases=["SaveDAG"],
        marks=[FlagScope("every network")],
    )
    save_dag_with_constants: bool = flag(
        False,
        "Includes the weights in a saved DAG, so that it can be loaded and run.",
        name="glow_save_onnxifi_dag_with_constants",
        aliases=["SaveDAGWithConstants"],
        needs=[on("onnxifi.save_dag")],
        marks=[FlagScope("weights")],
    )
    save_dag_in_zip_mode: bool = flag(
        False,
        "Saves a DAG as a zip archive, not as text.",
        name="glow_save_onnxifi_dag_in_zip_mode",
        aliases=["SaveDAGInZipMode"],
        needs=[on("onnxifi.save_dag")],
        marks=[FlagScope("a DAG that is saved")],
    )
