"""One valid file of each kind that users type, and a model that they all suit."""

MODEL = """\
<ir_version: 8, opset_import: ["" : 17]>
layers (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {1, -2, 3, 4}> {
    [a] product = MatMul (x, w)
    [b] bent = Tanh (product)
    [y] y = Mul (bent, x)
}
"""

CONFIG = """\
# Two cards in half precision.
generic:
  num_devices: &count 2
  backend_specific_opts: "a=1,b=2"
fp16:
  convert_to_fp16: true
  keep_fp32: [Tanh, a]
cpu: {threads: *count}
runtime:
  cpu_memory: 16MiB
  max_plans: ${generic.num_devices}
"""

PRESET = """\
# @package _global_
# Clipped half precision on two cards.
defaults:
  - override /fp16: clip
  - _self_
generic:
  num_devices: 2
debug.dump_graph_path: ${oc.env:UNSET,graphs}
"""

FLAGFILE = """\
# Two cards in half precision.
--glow_num_devices=2
--glow_global_fp16
--noglow_log_partition
--glow_dump_graph_path=my graphs
"""

PIPELINE = """\
---
- passName: SinkCode
  convergenceMode: until_fixed_point
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: CSE
  convergenceMode: one_pass
  enabledCompilationModes: [infer]
  dceMode: none
...
"""

DEVICES = """\
# A small card that lacks a kind of node, and a CPU for the rest.
- name: card
  backendName: NNPI
  parameters: |
    "nonSupportedNodes" : "Tanh,Concat"
    "memory" : "16MiB"
- name: fallback
  backendName: CPU
  parameters:
    present: true
"""

PARTITIONS = """\
version: 1
partitions:
  - name: first
    nodes: [a]
    devices: [0]
  - name: rest
    devices: [1, 2]
    cores: 4
"""

BACKEND_OPTIONS = """\
NNPI_IceCores: 2
NNPI_NumOfWorkers: "1"
"""
