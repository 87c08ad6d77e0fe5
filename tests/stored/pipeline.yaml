---
- passName: EliminateNoop
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: SinkCode
  convergenceMode: until_fixed_point
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
...
