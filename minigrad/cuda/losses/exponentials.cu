// Cross-entropy with no pass over the logits: the product that makes them stores their
// exponentials (sm_90a). Specialised as tiled.cuh is, where T must have float's range.
//
// Softmax takes a row's largest logit from all of them, and no tile knows that. But any shift will
// do that keeps the exponentials in range. So a first launch takes off the label's logit, and notes
// the largest. A second ends at once, unless some row's is too far above its label's.
// Arrays: x, weight and powers (rows, columns) are dense. Columns past the classes get zeros.
// powers may be null.
#include "losses/labels.cuh"
#include "products/tiled.cuh"

struct Notes {
  float* picked;   // each row's logit at its label; infinity if the row is not counted
  unsigned* tops;  // its largest other logit, `ordered`
  float* others;   // (tiles across, rows): the sums of the powers, without the label's
};

// An integer that orders floats as they order themselves.
DEVICE unsigned ordered(float x) {
  return __float_as_uint(x) ^ (__float_as_int(x) >> 31 | 1u << 31);
}

DEVICE float final_shift(const Notes& notes, int row) {
  unsigned bits = notes.tops[row];
  float top = __uint_as_float(bits ^ (int(~bits) >> 31 | 1u << 31)), picked = notes.picked[row];
  return top - picked > 50 ? top : picked;
}

DEVICE bool needs_other_shifts(const Notes& notes, int rows) {
  bool found = false;
#pragma unroll 8
  for (int row = threadIdx.x; row < rows; row += blockDim.x)
    found |= final_shift(notes, row) > notes.picked[row];
  return __syncthreads_or(found);
}

// Start the notes. Launch: a warp for each row.
KERNEL pick_logits(const T* x, const T* weight, const i64* labels, const Notes notes, i64 rows,
                   i64 width, i64 classes, i64 ignore_index) {
  take_turn();
  i64 row = thread_in_grid() / 32;
  if (row >= rows) return;
  i64 label = labels[row];
  bool counted = is_counted(label, classes, ignore_index);
  float sum = 0;
  for (i64 first = 8 * lane(); counted && first < width; first += 256) {
    float a[8], b[8];
    load(a, x + row * width + first), load(b, weight + label * width + first);
    EACH(i, 8) sum += a[i] * b[i];
  }
  sum = across<32>(sum);
  if (lane() == 0) notes.picked[row] = counted ? sum : INFINITY, notes.tops[row] = 0;
}

#define EACH_LOGIT EACH(n, 16) EACH(j, 2)
#define LOGIT sums[half][4 * n + 2 * h + j]

// powers = exp(a b^T - shift), but 0 at the labels. Launch: as tiled.cuh says.
TILED exponentials(const __grid_constant__ Factors f, const i64* labels, T* powers,
                   const Notes notes, i64 classes, i64 again) {
  take_turn();
  if (again && !needs_other_shifts(notes, f.rows)) return;
  each_tile<true>(f, [&](const Tile& tile) {
    auto row_of = [&](int half, int h) { return tile.band(half) + lane() / 4 + 8 * h; };
    unsigned own_labels[2][2] = {};
    float shifts[2][2] = {};
    EACH(half, 2) EACH(h, 2) if (int row = row_of(half, h); row < f.rows) {
      own_labels[half][h] = labels[row];
      shifts[half][h] = again ? final_shift(notes, row) : notes.picked[row];
    }
    Sums sums;
    multiply<true>(sums, f, tile);
    if (tile.column >= f.columns) return;
    int first = tile.column + 2 * (lane() % 4), left = int(classes) - first;
    EACH(half, 2) {
      if (classes < tile.column + 128)
        EACH(h, 2) EACH_LOGIT if (8 * n + j >= left) LOGIT = -INFINITY;
      EACH(h, 2) {
        int row = row_of(half, h);
        if (unsigned place = own_labels[half][h] - first; place < 128 && place % 8 < 2)
          EACH_LOGIT if (8 * n + j == place) LOGIT = -INFINITY;
        float top = -INFINITY, sum = 0;
        EACH_LOGIT top = max(top, LOGIT);
        EACH_LOGIT sum += LOGIT = quick_exp(LOGIT - shifts[half][h]);
        top = among_lanes<1, 4>(top, Larger{}), sum = among_lanes<1, 4>(sum);
        if (lane() % 4 == 0 && row < f.rows) {
          notes.others[i64(tile.column / 128) * f.rows + row] = sum;
          if (!again) atomicMax(notes.tops + row, ordered(top));
        }
      }
      if (powers) write(powers, f, tile, half, Band(sums[half]));
    }
  });
}

// Each row's loss, its factor and its entry at the label, as `loss_and_factored_slope` defines them.
// Launch: a warp for each row.
KERNEL finish_rows(const Notes notes, const i64* labels, T* powers, float* losses, float* factors,
                   i64 rows, i64 columns, i64 classes, i64 ignore_index, double smoothing) {
  take_turn();
  i64 row = thread_in_grid() / 32;
  if (row >= rows) return;
  i64 label = labels[row];
  float others = 0, picked = notes.picked[row], logit = picked - final_shift(notes, row);
#pragma unroll 8
  for (i64 tile = lane(); 128 * tile < columns; tile += 32)
    others += notes.others[tile * rows + row];
  others = across<32>(others);
  if (lane()) return;
  bool counted = is_counted(label, classes, ignore_index);
  float own = expf(logit), total = own + others;
  float surprise = own > others ? log1pf(others / own) : logf(total) - logit;
  losses[row] = !counted ? 0 : smoothing ? surprise + float(smoothing) * picked : surprise;
  factors[row] = counted ? 1 / total : 0;
  if (counted && powers) powers[row * columns + label] = float(smoothing) * total - others;
}
