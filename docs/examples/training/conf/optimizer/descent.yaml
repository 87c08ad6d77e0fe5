_target_: parts.Descent
lr: ${half:${base_lr}}
