"""The flags that the engine does not act on yet. They compose, but compiling with one changed is refused."""

from glowcfg.errors import SettingsError
from glowcfg.flags import Config

PENDING = frozenset(
    {
        "dag_optimizer.enabled",
        "dag_optimizer.num_parallel_chunks",
        "dag_optimizer.parallelization_tagging_algorithm",
        "dag_optimizer.placement_tagging_algorithm",
        "debug.dump_backend_specific_ir_json",
        "debug.dump_debug_traces",
        "debug.dump_partition",
        "debug.log_partition",
        "debug.num_debug_traces_per_dump",
        "fp16.clip_quant_range_to_fp16",
        "fp16.clip_to_fp16",
        "fp16.clip_zero_scale_fp16",
        "fp16.convert_constants_to_fp16",
        "fp16.convert_fused_scale_offset_to_fp16",
        "fp16.convert_placeholders_to_fp16",
        "fp16.convert_to_fp16",
        "fp16.force_sls_to_fp16_accum",
        "fp16.keep_fp32",
        "fp16.skip_bias_fp32_to_fp16_convert",
        "fp16.skip_inputs_on_clip_to_fp16",
        "fp32.convert_fused_scale_offset_to_fp32",
        "generic.backend_specific_opts",
        "generic.delay_and_record_constant_modification",
        "generic.disable_free_compilation_resource",
        "generic.enable_load_balanced_partitioning",
        "generic.enable_partial_tensors",
        "generic.enable_quant_param_changes",
        "generic.executor_threads",
        "generic.max_active_requests",
        "generic.max_active_requests_per_instance",
        "generic.max_queue_size",
        "generic.num_devices",
        "generic.saturate_host",
        "generic.scan_devices",
        "generic.skip_provisioning",
        "generic.use_tracked_dummy_quant_params",
        "onnxifi.save_dag",
        "onnxifi.save_dag_in_zip_mode",
        "onnxifi.save_dag_with_constants",
        "onnxifi.save_io",
        "runtime.available_devices",
        "runtime.big_table_threshold_bytes",
        "runtime.device_init_timeout_ms",
        "runtime.enable_drt",
        "runtime.enable_p2p",
        "runtime.habana_memory",
        "runtime.nnpi_memory",
        "runtime.nnpi_timeout_ms",
        "runtime.num_compilation_threads",
        "runtime.sanitize_inputs_percent",
        "sparsenn.add_sls_concats",
        "sparsenn.balance_perf_model",
        "sparsenn.concat_split_size",
        "sparsenn.enabled",
        "sparsenn.num_cards",
        "sparsenn.num_cores_other",
        "sparsenn.num_cores_sls",
        "sparsenn.pair_ln_with_sls",
        "sparsenn.pair_sls_with",
        "sparsenn.pair_tile_with_sls",
        "sparsenn.sls_table_kbytes_per_card",
        "torch_glow.imaginary_flag",
    }
)
NOTES = dict.fromkeys(PENDING, "No effect yet in this version.")


def refuse_pending(config: Config) -> None:
    """Refuses a configuration that changes a flag which the engine would ignore."""
    changed = [
        f"{key} (set by {config.history(key)[-1].origin})" for key in config.changed() if key in PENDING
    ]
    if len(changed) == 1:
        raise SettingsError(f"{changed[0]} has no effect yet in this version. Leave it at its default.")
    if changed:
        heading = "each of these flags has no effect yet in this version. Leave them at their defaults:"
        raise SettingsError("\n  - ".join([heading, *changed]))
