version: 1
partitions:
  - name: first
    nodes: [a]
    devices: [0]
  - name: middle
    devices: [1, 2]
    cores: 4
  - name: last
    nodes: [y]
    devices: [0]
