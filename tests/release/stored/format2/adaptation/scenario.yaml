data:
  kind: table
  task: classification
  path: null
  site: site
  label: ill
  id: null
  group: null
  missing: []
  sheet: null
  encoding: utf-8
  decimal: null
  time: null
  event: []
  columns: []
  drop:
  - days
  - score
  categories: []
  scaling: shared
targets:
- t
sites: []
exclude: []
method: linear
options:
  linear:
    ridge: null
    site_intercepts: true
positive: null
threshold: null
forecast: true
rounds: 1
preset: standard
seed: 0
device: cpu
model:
  encoder: mlp
  width: 64
  dropout: 0.2
  batch_norm: false
  pretrained: null
  freeze: all
  arguments: {}
train:
  local_steps: 5
  batch_size: 64
  optimiser: sgd
  learning_rate: 0.05
  momentum: 0.9
  weight_decay: 0.003
  clip: 5.0
  augment: true
  weighting: rows
  validation: 0.1
  holdout: 0.0
  precision: float32
  stacked: false
participation:
  fraction: 1.0
  dropout: 0.0
  stragglers: 0.0
allow: []
embedding: false
harm: []
engine:
  workers: null
  address: null
  timeout: 3600.0
  checkpoint_seconds: null
