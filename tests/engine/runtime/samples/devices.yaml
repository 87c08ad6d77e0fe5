# A small card that lacks two kinds of node, an empty slot, and a CPU for the rest.
- name: card
  backendName: NNPI
  parameters: |
    "nonSupportedNodes" : "Tanh,Concat"
    "memory" : "16MiB"
    "deviceID" : "0"
- name: spare
  backendName: Habana
  parameters: |
    "present" : "false"
- name: fallback
  backendName: CPU
  parameters: |
    "startDelayMs" : "1"
