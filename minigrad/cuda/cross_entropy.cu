// loss_and_slope: a row's label-smoothed cross-entropy, and its gradient softmax - target.
// Specialised by T, Real, PACK and TEAM.
// Arrays: logits and slope (or null) are dense (rows, classes); losses and slope are overwritten.
// Launch: a block of TEAM threads for each row. The second pass over the row hits the cache.
// An ignored row is never read, and gets zeros; so does one whose label is out of range.
#define EACH_PACK(c) \
  _Pragma("unroll 4") for (int c = threadIdx.x * PACK; c < classes; c += TEAM * PACK)

KERNEL __launch_bounds__(TEAM)
loss_and_slope(const T* __restrict__ logits, const i64* labels, Real* losses,
               T* __restrict__ slope, i64 classes, i64 ignore_index, double smoothing) {
  i64 row = blockIdx.x, given = labels[row];
  logits += row * classes;
  if (given == ignore_index || given < 0 || given >= classes) {
    Real zeros[PACK] = {};
    if (threadIdx.x == 0) losses[row] = 0;
    if (slope) EACH_PACK(c) store(slope + row * classes + c, zeros);
    return;
  }

  // `powers` is the sum of exp(x - top) for the largest x so far, which starts finite so that
  // a logit of minus infinity adds 0.
  Real top = lowest<Real>(), powers = 0, sum = 0;
  EACH_PACK(c) {
    Real x[PACK], before = top;
    load(x, logits + c);
    EACH(i, PACK) top = max(top, x[i]), sum += x[i];
    powers *= quick_exp(before - top);
    EACH(i, PACK) powers += quick_exp(x[i] - top);
  }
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
  Real inverse = 1 / powers;
  EACH_PACK(c) {
    Real x[PACK];
    load(x, logits + c);
    EACH(i, PACK) {
      x[i] = quick_exp(x[i] - top) * inverse - everywhere;
      if (c + i == label) x[i] -= on_label;
    }
    store(slope + row * classes + c, x);
  }
}
