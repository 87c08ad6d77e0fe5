_target_: parts.Line
slope: 0.0
goal: 3.0
