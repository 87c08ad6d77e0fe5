# Runs after a conversion to float16, to tidy the casts and clips that it leaves.
[
  {"passName": "OptimizeConversions", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "before_pass"},
  {"passName": "EliminateClipsOutsideFP16Range", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "before_pass"},
  {"passName": "OptimizeQuantFCFloatRelu", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "before_pass"},
  {"passName": "EliminateClipsOutsideFP16Range", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "before_pass"},
  {"passName": "OptimizeClips", "convergenceMode": "one_pass", "enabledCompilationModes": ["infer", "train"], "dceMode": "before_pass"}
]
