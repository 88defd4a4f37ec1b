# Take Gaussian noise out of Fashion-MNIST's images with a U-Net. It needs the images extra.
#   sudo apt install dataset-fashion-mnist     # or add data.folder=FOLDER
#   minigrad train fashion_denoise             # then look at runs/fashion_denoise/denoised.png
#   minigrad predict runs/fashion_denoise noisy.png
task: denoising
data:
  folder: /usr/share/datasets/fashion-mnist
  train: {images: train-images-idx3-ubyte.gz}
  test: {images: t10k-images-idx3-ubyte.gz}
  hold_out: 0.05
  batch_size: 128
  noise: 0.3
augmentation: {flip: true}
model: {name: unet, widths: [32, 64, 128]}
optimizer: {name: adamw, lr: 3e-3}
schedule: {name: cosine, warmup_steps: 100}
training: {steps: 3000, log_every: 250}
