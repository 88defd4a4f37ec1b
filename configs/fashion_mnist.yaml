# Fashion-MNIST with a ResNet of 14 layers. It wants a GPU.
#   sudo apt install dataset-fashion-mnist     # or add data.folder=FOLDER
#   minigrad train fashion_mnist
#   minigrad predict runs/fashion_mnist shoe.png
task: classification
data:
  folder: /usr/share/datasets/fashion-mnist
  train: {images: train-images-idx3-ubyte.gz, labels: train-labels-idx1-ubyte.gz}
  test: {images: t10k-images-idx3-ubyte.gz, labels: t10k-labels-idx1-ubyte.gz}
  hold_out: 0.05
  batch_size: 512
augmentation: {crop: 2, flip: true, erase: 0.5}
model: {name: resnet, blocks: [2, 2, 2], widths: [64, 128, 256], small_images: true}
optimizer: {name: sgd, lr: 0.3, momentum: 0.9, nesterov: true, weight_decay: 5e-4, decayed: matrices}
schedule: {name: cosine, warmup_steps: 300}
training:
  steps: 4440              # 40 epochs
  label_smoothing: 0.1
  clip_norm: null
  log_every: 222
  validate_every: 1110
  checkpoint_every: 1110
