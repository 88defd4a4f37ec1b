# Multi30k, English to German: a small Transformer, trained with Muon and R-Drop.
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
  vocabulary_size: 8000
  split_by_script: false   # the text is tokenised already: keep &apos;s and t-shirt whole
model:
  name: transformer
  width: 256
  hidden_width: 512
  heads: 4
  encoder_layers: 4
  decoder_layers: 4
  dropout: 0.3
optimizer: {name: muon, lr: 1.2e-2, betas: [0.9, 0.98], weight_decay: 0.15, decayed: matrices}
schedule: {name: cosine, warmup_steps: 200}
training:
  steps: 3000
  r_drop: 3
  label_smoothing: 0.1
  log_every: 100
decoding: {beam: 5}
scoring: {metric: bleu, bleu_tokenizer: none}
