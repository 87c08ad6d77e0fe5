---
GlowToolsVersion: 'glowcfg profile 1'
...
---
GraphPreLowerHash: 0xECA5FA4C3124B0FB
...
---
- NodeOutputName: 'x:0'
  Min: -1.5
  Max: 2.25
  Histogram: [ 1, 0, 0, 0, 1, 0, 1, 0, 0, 1 ]
- NodeOutputName: 'fc1:0'
  Min: -3.25
  Max: 3.5
  Histogram: [ 1, 0, 0, 0, 0, 0, 0, 0, 0, 1 ]
...
