# The topics of the papers in Cora, with the two-layer GCN of Kipf and Welling (2017).
#   minigrad train cora data.graph=cora.npz
# It needs no GPU. docs/recipes.md says how to get the graph.
task: node_classification
precision: float32
data:
  graph: ???
  normalize_features: true
  sparse_features: true
model: {name: gcn, hidden_width: 16, dropout: 0.5}
optimizer: {name: adam, lr: 1e-2, weight_decay: 5e-4, decayed: first}
schedule: {name: constant, warmup_steps: 0}
training: {steps: 200, label_smoothing: 0, clip_norm: null, validate_every: 50}
