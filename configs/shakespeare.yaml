# Tiny Shakespeare, a character at a time, with the settings of Andrej Karpathy's nanoGPT.
#   minigrad train shakespeare data.train.text=input.txt
#   minigrad generate runs/shakespeare --prompt "ROMEO:"
# docs/recipes.md says how to get the text.
task: language_model
data:
  train:
    text: ???
  hold_out: 0.1
  window: 256
  batch_size: 64
tokenizer: {name: character}
model: {name: gpt, context: 256, width: 384, heads: 6, layers: 6, dropout: 0.2, bias: false}
optimizer: {name: adamw, lr: 1e-3, betas: [0.9, 0.99], weight_decay: 0.1, decayed: matrices}
schedule: {name: cosine, warmup_steps: 100, floor: 0.1}
training:
  steps: 5000
  label_smoothing: 0
  log_every: 250
  validate_every: 250
  keep_best: true          # the model overfits long before the end
