"""Glow's `generic` namespace."""

from glowcfg import Group, Int32, UInt64, flag
from glowcfg.engine.flags.backend_options import parse_backend_options
from glowcfg.engine.flags.marks import FlagScope, Mark
from glowcfg.engine.flags.needs import (
    DEVICE_FILE,
    OPTIMIZING,
    SEVERAL_DEVICES,
    device,
    off,
    on,
)


class GenericFlags(Group):
    """The host, its queue, and compiler switches of no narrower group."""

    num_devices: Int32 = flag(
        1,
        "How many devices of the chosen backend the host opens. 0 opens as many as the backend reports.",
        name="glow_num_devices",
        aliases=["NumDevices"],
        writable=False,
        minimum=0,
        needs=[off("runtime.device_file", "")],
        marks=[FlagScope("the devices that the host opens"), Mark.SHAPES_HOST],
    )
    scan_devices: bool = flag(
        False,
        "Finds devices by scanning, which skips absent ones, instead of counting up from 0.",
        name="glow_scan_devices",
        aliases=["ScanDevices"],
        writable=False,
        needs=[DEVICE_FILE],
        marks=[FlagScope("devices that a device file marks as absent", where="this host"), Mark.SHAPES_HOST],
    )
    saturate_host: bool = flag(
        False,
        "Copies the partitioned network onto spare devices, so that more requests run at once.",
        name="glow_saturate_host",
        aliases=["SaturateHost"],
        needs=[SEVERAL_DEVICES],
        marks=[FlagScope("a network that leaves room for a copy of itself")],
    )
    enable_quant_param_changes: bool = flag(
        True,
        "Allows rewrites that change a scale and offset from a profile. A model's own never change.",
        name="glow_enable_quant_param_changes",
        aliases=["EnableQuantParamChanges"],
        marks=[FlagScope("scales from a profile that a rewrite would change")],
    )
    max_active_requests: UInt64 = flag(
        48,
        "Most requests that the host runs at once. Others wait in the queue.",
        name="glow_max_active_requests",
        aliases=["MaxActiveRequests"],
        minimum=1,
        marks=[FlagScope("more requests at once than the limit", at_run=True), Mark.SHAPES_HOST],
    )
    max_active_requests_per_instance: UInt64 = flag(
        48,
        "Most requests that one copy of a network runs at once.",
        name="glow_max_active_requests_per_instance",
        aliases=["MaxActiveRequestsPerInstance"],
        minimum=1,
        marks=[FlagScope("more requests at once than the limit", at_run=True)],
    )
    max_queue_size: UInt64 = flag(
        200,
        "Most requests that may wait. One more is refused.",
        name="glow_max_queue_size",
        aliases=["MaxQueueSize"],
        minimum=1,
        marks=[FlagScope("a queue that fills up", at_run=True), Mark.SHAPES_HOST],
    )
    executor_threads: UInt64 = flag(
        10,
        "Threads that take submitted requests through their partitions, one request at a time each.",
        name="glow_executor_threads",
        aliases=["ExecutorThreads"],
        writable=False,
        minimum=1,
        marks=[FlagScope("more submitted requests than threads", at_run=True), Mark.SHAPES_HOST],
    )
    delay_and_record_constant_modification: bool = flag(
        False,
        "Keeps the passes from changing weights, folds them afterwards, and records that in a saved DAG.",
        name="glow_delay_and_record_constant_modification",
        aliases=["DelayAndRecordConstantModification"],
        marks=[FlagScope("weights that are not being quantized")],
    )
    use_tracked_dummy_quant_params: bool = flag(
        False,
        "Compiles with stand-in scales and offsets, which real ones replace when the saved DAG is loaded.",
        name="glow_use_tracked_dummy_quant_params",
        aliases=["UseTrackedDummyQuantParams"],
        marks=[FlagScope("quantized results")],
    )
    enable_partial_tensors: bool = flag(
        True,
        "Passes an input that is marked as partial without padding it, on devices that allow it.",
        name="glow_enable_partial_tensors",
        aliases=["EnablePartialTensors"],
        needs=[device("NNPI", "Habana")],
        marks=[FlagScope("inputs that are marked as Partial", at_run=True)],
    )
    use_custom_ops_for_export: bool = flag(
        True,
        "Saves models with Glow's node kinds as custom operators. False saves standard ONNX.",
        name="glow_use_custom_ops_for_export",
        aliases=["UseCustomOpsForExport"],
        needs=[on("onnxifi.save_model")],
        marks=[FlagScope("a saved model")],
    )
    backend_specific_opts: str = flag(
        "",
        "Options for the backend, as key=value,key=value. The key loadBackendSpecificOptions names a YAML "
        "file of further options.",
        name="glow_backend_specific_opts",
        aliases=["BackendSpecificOpts"],
        parser=parse_backend_options,
        needs=[device("NNPI")],
        marks=[FlagScope("whatever its options are for")],
    )
    enable_load_balanced_partitioning: bool = flag(
        True,
        "Splits a model that needs several devices by modelled time, not by memory alone.",
        name="glow_partitioner_enable_load_balance",
        aliases=["EnableLoadBalancedPartitioning", "partitioner_enable_load_balance"],
        needs=[SEVERAL_DEVICES],
        marks=[
            FlagScope("a network too large for one device, whose split by time differs from that by memory")
        ],
    )
    skip_provisioning: bool = flag(
        False,
        "With onnxifi.save_dag, stops once the DAG is saved, without loading the network onto devices.",
        name="glow_skip_provisioning",
        aliases=["SkipProvisioning"],
        needs=[on("onnxifi.save_dag")],
        marks=[FlagScope("a DAG that is saved")],
    )
    disable_layout_verifying: bool = flag(
        False,
        "Leaves the checks of tensor layouts out of graph verification.",
        name="glow_disable_layout_verifying",
        aliases=["DisableLayoutVerifying"],
        marks=[FlagScope("a tensor whose layout is wrong")],
    )
    disable_free_compilation_resource: bool = flag(
        False,
        "Keeps the host's copy of the partitions once devices have loaded them, for Network.save_dag.",
        name="glow_disable_free_compilation_resource",
        aliases=["DisableFreeCompilationResource"],
        needs=[off("generic.skip_provisioning")],
        marks=[FlagScope("a network that is loaded on devices")],
    )
    sink_tanh_below_concat: bool = flag(
        False,
        "Rewrites a Concat of Tanh nodes as one Tanh after the Concat.",
        name="glow_sink_tanh_below_concat",
        aliases=["SinkTanhBelowConcat"],
        needs=[OPTIMIZING],
        marks=[FlagScope("a Concat whose inputs are all Tanh")],
    )

    def backend_options(self) -> dict[str, str]:
        """`backend_specific_opts` as a map. An options file is read again on each call."""
        return parse_backend_options(self.backend_specific_opts)
