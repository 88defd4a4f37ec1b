// loss_and_slope: a row's label-smoothed cross-entropy, and its gradient softmax - target.
// Specialised by T, Real, PACK, TEAM, HELD, and PADDED: whether the `columns` are more than the
// `classes`. Padding gets a slope of 0.
// Arrays: logits and slope (or null) are dense (rows, columns); losses and slope are overwritten.
// slope may be logits itself. scales (or null) multiplies each row's slope.
// Launch: a block of TEAM threads for each row.
// An ignored row is never read, and gets zeros; so does one whose label is out of range.
#include "losses/labels.cuh"

// A thread's share of a row, for two passes. Its first HELD packs stay in registers, and the second
// pass finds any others in the cache.
struct Share {
  const T* row;
  int classes;
  Pack<T, PACK> held[HELD];

  DEVICE static int column(int n) { return (n * TEAM + threadIdx.x) * PACK; }

  DEVICE Pack<T, PACK> read(int n) const {
    return *reinterpret_cast<const Pack<T, PACK>*>(row + min(column(n), classes - PACK));
  }

  DEVICE Share(const T* row, int classes) : row(row), classes(classes) {
    EACH(n, HELD) held[n] = read(n);
  }

  template <class Visit>
  DEVICE void each(Visit visit) const {
    auto widen = [&](int n, const Pack<T, PACK>& pack) {
      Real x[PACK];
      EACH(i, PACK) x[i] = Real(pack.at[i]);
      visit(column(n), x);
    };
    EACH(n, HELD) if (column(n) < classes) widen(n, held[n]);
#pragma unroll 4
    for (int n = HELD; column(n) < classes; ++n) widen(n, read(n));
  }
};

KERNEL __launch_bounds__(TEAM, 2)
loss_and_slope(const T* logits, const i64* labels, const Real* scales, Real* losses,
               T* slope, i64 columns, i64 classes, i64 ignore_index,
               double smoothing) {
  take_turn();
  i64 row = blockIdx.x, given = labels[row];
  logits += row * columns;
  if (!is_counted(given, classes, ignore_index)) {
    Real zeros[PACK] = {};
    if (threadIdx.x == 0) losses[row] = 0;
    for (int c = Share::column(0); slope && c < columns; c += TEAM * PACK)
      store(slope + row * columns + c, zeros);
    return;
  }

  // `powers` is the sum of exp(x - top) for the largest x so far, which starts finite so that
  // a logit of minus infinity adds 0.
  Real top = lowest<Real>(), powers = 0, sum = 0;
  Share share(logits, columns);
  share.each([&](int c, Real (&x)[PACK]) {
    Real before = top;
    EACH(i, PACK) {
      if (PADDED && c + i >= classes) x[i] = -INFINITY;
      else sum += x[i];
      top = max(top, x[i]);
    }
    powers *= quick_exp(before - top);
    EACH(i, PACK) powers += quick_exp(x[i] - top);
  });
  Real own_top = top;
  top = across<TEAM>(top, Larger{});
  powers = across<TEAM>(powers * quick_exp(own_top - top));
  sum = across<TEAM>(sum);

  int label = given;
  Real on_label = 1 - smoothing, everywhere = smoothing / classes, log_powers = log(powers);
  if (threadIdx.x == 0) {
    Real loss = on_label * (top - Real(logits[label]) + log_powers);
    losses[row] = smoothing ? loss + Real(smoothing) * (top - sum / classes + log_powers) : loss;
  }
  if (!slope) return;
  __syncthreads();  // The label's logit has been read.
  Real inverse = 1 / powers, scale = scales ? scales[row] : 1;
  share.each([&](int c, Real (&x)[PACK]) {
    EACH(i, PACK) {
      x[i] = quick_exp(x[i] - top) * inverse - everywhere;
      if (c + i == label) x[i] -= on_label;
      x[i] = PADDED && c + i >= classes ? 0 : x[i] * scale;
    }
    store(slope + row * columns + c, x);
  });
}
