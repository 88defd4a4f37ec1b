# Spelling to phonemes on the CMU Pronouncing Dictionary. It needs no download and no GPU.
#   minigrad train cmudict
#   echo gradient | minigrad translate runs/cmudict
task: translation
data:
  folder: cmudict
  train: {source: train.words.gz, target: train.phonemes.gz}
  valid: {source: valid.words.gz, target: valid.phonemes.gz}
  test: {source: test.words.gz, target: test.phonemes.gz}
  batch_tokens: 768
  group_by_length: true    # faster on a CPU
tokenizer: {name: whitespace, source: character, lowercase_source: true}
model:
  name: transformer
  width: 64
  hidden_width: 256
  heads: 4
  encoder_layers: 1
  decoder_layers: 1
  dropout: 0
  tie_embeddings: false    # letters and phonemes have nothing to share
optimizer: {name: adamw, lr: 1e-2, betas: [0.9, 0.98], weight_decay: 0.01}
schedule: {name: cosine, warmup_steps: 100}
training: {steps: 1100, log_every: 50, validate_every: 500, checkpoint_every: 250}
decoding: {beam: 1}
scoring: {metric: phoneme_error_rate, examples: 5}
