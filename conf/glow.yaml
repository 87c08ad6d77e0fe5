# For another Hydra program's defaults list. There, a key must exist to be overridden.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
defaults:
  - _self_
  - generic: default
  - fp16: default
  - fp32: default
  - debug: default
  - sparsenn: default
  - dag_optimizer: default
  - nnpi: default
  - interpreter: default
  - torch_glow: default
  - onnxifi: default
  - runtime: default
  - pipeline: default
  - quantization: default
  - cpu: default
  - preset: null

generic:
  num_devices: 1
  scan_devices: false
  saturate_host: false
  enable_quant_param_changes: true
  max_active_requests: 48
  max_active_requests_per_instance: 48
  max_queue_size: 200
  executor_threads: 10
  delay_and_record_constant_modification: false
  use_tracked_dummy_quant_params: false
  enable_partial_tensors: true
  use_custom_ops_for_export: true
  backend_specific_opts: ''
  enable_load_balanced_partitioning: true
  skip_provisioning: false
  disable_layout_verifying: false
  disable_free_compilation_resource: false
  sink_tanh_below_concat: false
fp16:
  convert_to_fp16: false
  skip_bias_fp32_to_fp16_convert: false
  convert_placeholders_to_fp16: false
  convert_constants_to_fp16: true
  convert_fused_scale_offset_to_fp16: false
  clip_to_fp16: false
  skip_inputs_on_clip_to_fp16: true
  force_sls_to_fp16_accum: true
  clip_zero_scale_fp16: false
  clip_quant_range_to_fp16: false
  keep_fp32: []
fp32:
  convert_fused_scale_offset_to_fp32: false
debug:
  num_debug_traces_per_dump: 100
  dump_debug_traces: false
  log_partition: true
  dump_partition: false
  dump_compilation_log: false
  dump_backend_specific_ir_json: false
  dump_graph: false
  dump_graph_path: './'
  dump_initial_loaded_graph: false
sparsenn:
  num_cards: 1
  sls_table_kbytes_per_card: 1
  num_cores_sls: 1
  num_cores_other: 1
  enabled: false
  add_sls_concats: false
  balance_perf_model: false
  pair_ln_with_sls: false
  pair_tile_with_sls: false
  pair_sls_with: ''
  concat_split_size: 1
  parallelize_reshape_on_batch_dim: true
dag_optimizer:
  enabled: false
  num_parallel_chunks: 1
  placement_tagging_algorithm: None
  parallelization_tagging_algorithm: None
nnpi:
  model_parallel_split_alignment: 1
  num_parallel_chunks: 0
  lower_all_batch_matmul: false
  accept_unary_sls: false
  specialize_all_one_sls: false
  disable_transforms: false
  enable_custom_ia_kernels: false
  enable_custom_dsp_kernels: false
  dump_compiler_data: false
  use_per_partition_icet_config: false
  injected_ia_op_kernel_path: ''
  dump_custom_kernel_files: false
interpreter:
  lower_batch_matmul: true
  lower_layer_normalization: true
torch_glow:
  imaginary_flag: false
onnxifi:
  backend_name: ''
  save_model: false
  save_io: false
  save_dag: false
  save_dag_with_constants: false
  save_dag_in_zip_mode: false
runtime:
  cpu_memory: 0
  habana_memory: 7340032
  nnpi_memory: 16777216
  nnpi_timeout_ms: 0
  available_devices: ''
  interpreter_memory: 0
  enable_p2p: false
  enable_drt: false
  device_init_timeout_ms: 5000
  big_table_threshold_bytes: 104857600
  sanitize_inputs_percent: 0
  num_compilation_threads: 1
  device_file: ''
  partition_file: ''
  max_plans: 64
  max_loop_trips: 1000000
  seed: 0
pipeline:
  optimize: true
  disable: []
  file: ''
  mode: infer
  stop_after: null
  hoist_tanh_above_split: false
  verify_before: []
  verify_after: []
  dump_before: []
  dump_after: []
  log: []
quantization:
  dump_profile: ''
  histogram_bins: 1024
  load_profile: ''
  schema: asymmetric
  calibration: minmax
  channelwise: false
  rowwise: false
  keep_float: []
  tables: float
  weights: float
  block_size: 32
  dynamic: false
cpu:
  threads: 0
  isa: auto
  matmul_precision: fp32
