// Cross-entropy with no pass over the logits: the product that makes them stores their
// exponentials (sm_90a). Specialised as tiled.cuh is, where T must have float's range.
//
// Softmax takes a row's largest logit from all of them, and no tile knows that. But any shift will
// do that keeps the exponentials in range, and most rows need none. So a first launch shifts
// nothing, and notes the largest logits. A second ends at once, unless one of them is too far out.
// Arrays: terms is dense (rows, columns), and columns past the classes get zeros.
#include "products/tiled.cuh"

struct Notes {
  unsigned* tops;  // each row's largest logit, `ordered`; zeros at first
  float* picked;   // each row's logit at its label
  float* others;   // (tiles across, rows): the sums of the exponentials, without the label's
};

// An integer that orders floats as they order themselves.
DEVICE unsigned ordered(float x) {
  return __float_as_uint(x) ^ (__float_as_int(x) >> 31 | 1u << 31);
}

DEVICE float shift_for(unsigned top) {
  float x = __uint_as_float(top ^ (int(~top) >> 31 | 1u << 31));
  return abs(x) > 40 ? x : 0;
}

DEVICE bool needs_shifts(const unsigned* tops, int rows) {
  bool found = false;
#pragma unroll 8
  for (int row = threadIdx.x; row < rows; row += blockDim.x) found |= shift_for(tops[row]) != 0;
  return __syncthreads_or(found);
}

#define EACH_LOGIT EACH(n, 16) EACH(j, 2)
#define LOGIT sums[half][4 * n + 2 * h + j]

// terms = exp(a b^T - shift), but 0 at the labels. Launch: as tiled.cuh says.
TILED exponentials(const __grid_constant__ Factors f, const i64* labels, T* terms,
                   const Notes notes, i64 classes, i64 again) {
  take_turn();
  if (again && !needs_shifts(notes.tops, f.rows)) return;
  each_tile<true>(f, [&](const Tile& tile) {
    auto row_of = [&](int half, int h) { return tile.band(half) + lane() / 4 + 8 * h; };
    unsigned own_labels[2][2] = {}, tops[2][2] = {};
    EACH(half, 2) EACH(h, 2) if (int row = row_of(half, h); row < f.rows) {
      own_labels[half][h] = labels[row];
      if (again) tops[half][h] = notes.tops[row];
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
        float top = -INFINITY, shift = again ? shift_for(tops[half][h]) : 0, sum = 0;
        EACH_LOGIT top = max(top, LOGIT);
        if (unsigned place = own_labels[half][h] - first; place < 128 && place % 8 < 2) {
          float picked = 0;
          EACH_LOGIT if (8 * n + j == place) picked = LOGIT, LOGIT = -INFINITY;
          if (row < f.rows) notes.picked[row] = picked;
        }
        EACH_LOGIT sum += LOGIT = quick_exp(LOGIT - shift);
        top = among_lanes<1, 4>(top, Larger{}), sum = among_lanes<1, 4>(sum);
        if (lane() % 4 == 0 && row < f.rows) {
          notes.others[i64(tile.column / 128) * f.rows + row] = sum;
          if (!again) atomicMax(notes.tops + row, ordered(top));
        }
      }
      write(terms, f, tile, half, Band(sums[half]));
    }
  });
}

// Each row's loss, its factor and its term at the label, as `softmax_terms` defines them. A label
// that is out of range counts as ignored. Launch: a warp for each row.
KERNEL finish_rows(const Notes notes, const i64* labels, T* terms, float* losses, float* factors,
                   i64 rows, i64 columns, i64 classes, i64 ignore_index, double smoothing) {
  take_turn();
  i64 row = thread_in_grid() / 32;
  if (row >= rows) return;
  i64 label = labels[row];
  float others = 0, picked = notes.picked[row], logit = picked - shift_for(notes.tops[row]);
#pragma unroll 8
  for (i64 tile = lane(); 128 * tile < columns; tile += 32)
    others += notes.others[tile * rows + row];
  others = across<32>(others);
  if (lane()) return;
  bool counted = label != ignore_index && label >= 0 && label < classes;
  float own = expf(logit), total = own + others;
  float surprise = own > others ? log1pf(others / own) : logf(total) - logit;
  losses[row] = !counted ? 0 : smoothing ? surprise + float(smoothing) * picked : surprise;
  factors[row] = counted ? 1 / total : 0;
  if (counted) terms[row * columns + label] = float(smoothing) * total - others;
}
