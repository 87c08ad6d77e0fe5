# Runs first, to rebuild the operators that exporters spell out in smaller ones.
[
  {"passName": "OptimizeArithmeticNodes", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "before_pass"},
  {"passName": "OptimizeReshape", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "before_pass"},
  {"passName": "FoldLeakyRelu", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "before_pass"},
  {"passName": "FoldChannelShuffle", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "before_pass"},
  {"passName": "FoldMatMulAddIntoFullyConnected", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "before_pass"},
  {"passName": "FoldMinMaxToClip", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "before_pass"},
  {"passName": "FoldExpSumDivIntoSoftmax", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "before_pass"},
  {"passName": "DCE", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "none"}
]
