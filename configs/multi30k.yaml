# Multi30k, English to German, with the Transformer-Tiny of Wu, Kong, Bi, Li and Kao (ACL 2021).
#   minigrad train multi30k data.folder=FOLDER
# docs/recipes.md says how to get the data.
task: translation
data:
  folder: ???
  train: {source: train.en.gz, target: train.de.gz}
  valid: {source: val.en.gz, target: val.de.gz}
  test: {source: test2016.en.gz, target: test2016.de.gz}
  batch_tokens: 8192
tokenizer:
  name: sentencepiece
  vocabulary_size: 9968    # 9,712 pieces, about the paper's number, and the 256 bytes
  split_by_script: false   # the text is tokenised already: keep &apos;s and t-shirt whole
model:
  name: transformer
  width: 128
  hidden_width: 256
  heads: 4
  encoder_layers: 4
  decoder_layers: 4
  dropout: 0.3
  norm_first: false
optimizer: {name: adam, lr: 5e-3, betas: [0.9, 0.98], eps: 1e-8}
schedule: {name: inverse_sqrt, warmup_steps: 2000}
training:
  steps: 8000
  label_smoothing: 0.1
  clip_norm: 25
  log_every: 100
  average_last: 10
  average_every: 50        # about an epoch
decoding: {beam: 5}
scoring: {metric: bleu, bleu_tokenizer: none}
