steps: 50
lr: 1.5
