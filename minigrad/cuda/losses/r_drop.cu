// R-Drop's loss of two rows of logits a and b, whose softmaxes are p and q, and its gradients.
// Specialised by T, Real, PACK and TEAM.
// Arrays: a, b, da and db are dense (rows, classes), and summary is (rows, 4), as the formula
// describes it. losses, summary, da and db are overwritten. Each kernel reads the logits once.
// Launch: a block of TEAM threads for each row.
// An ignored row is never read, and gets zeros; so does one whose label is out of range.
#include "losses/labels.cuh"

#define EACH_PACK(c) \
  _Pragma("unroll 2") for (int c = threadIdx.x * PACK; c < classes; c += TEAM * PACK)

// Running sums over a row x: of x, of exp(x - top), and of exp(x - top) (a - b). `top` is the
// largest x so far.
struct Sums {
  Real top = lowest<Real>(), plain = 0, powers = 0, gaps = 0;

  DEVICE void raise_top(Real to) {
    Real shrink = quick_exp(top - to);
    top = to, powers *= shrink, gaps *= shrink;
  }

  DEVICE void add(const Real (&x)[PACK], const Real (&gap)[PACK]) {
    Real largest = top;
    EACH(i, PACK) largest = max(largest, x[i]);
    raise_top(largest);
    EACH(i, PACK) {
      Real power = quick_exp(x[i] - top);
      plain += x[i], powers += power, gaps += power * gap[i];
    }
  }

  DEVICE void join_threads() {
    raise_top(across<TEAM>(top, Larger{}));
    plain = across<TEAM>(plain);
    powers = across<TEAM>(powers);
    gaps = across<TEAM>(gaps);
  }

  DEVICE Real cross_entropy(Real at_label, Real smoothing, i64 classes) const {
    return (1 - smoothing) * (top - at_label) + smoothing * (top - plain / classes) + log(powers);
  }
};

KERNEL __launch_bounds__(TEAM)
r_drop_forward(const T* __restrict__ a, const T* __restrict__ b, const i64* labels, Real* losses,
               Real* summary, i64 classes, i64 ignore_index, double smoothing, double weight) {
  take_turn();
  i64 row = blockIdx.x, label = labels[row];
  a += row * classes, b += row * classes, summary += row * 4;
  if (!is_counted(label, classes, ignore_index)) {
    if (threadIdx.x == 0) losses[row] = 0;
    if (threadIdx.x < 4) summary[threadIdx.x] = 0;
    return;
  }

  Sums p, q;
  EACH_PACK(c) {
    Real x[PACK], y[PACK], gap[PACK];
    load(x, a + c), load(y, b + c);
    EACH(i, PACK) gap[i] = x[i] - y[i];
    p.add(x, gap), q.add(y, gap);
  }
  p.join_threads(), q.join_threads();
  if (threadIdx.x) return;

  Real mean_p = p.gaps / p.powers, mean_q = q.gaps / q.powers;
  summary[0] = p.top + log(p.powers), summary[1] = q.top + log(q.powers);
  summary[2] = mean_p, summary[3] = mean_q;
  Real both = p.cross_entropy(Real(a[label]), smoothing, classes) +
              q.cross_entropy(Real(b[label]), smoothing, classes);
  losses[row] = (both + Real(weight / 2) * (mean_p - mean_q)) / 2;
}

KERNEL __launch_bounds__(TEAM)
r_drop_backward(const T* __restrict__ a, const T* __restrict__ b, const i64* labels,
                const Real* summary, const Real* dlosses, T* __restrict__ da, T* __restrict__ db,
                i64 classes, i64 ignore_index, double smoothing, double weight) {
  take_turn();
  i64 row = blockIdx.x, given = labels[row];
  a += row * classes, b += row * classes, da += row * classes, db += row * classes;
  if (!is_counted(given, classes, ignore_index)) {
    Real zeros[PACK] = {};
    EACH_PACK(c) store(da + c, zeros), store(db + c, zeros);
    return;
  }

  int label = given;
  summary += row * 4;
  Real total_x = summary[0], total_y = summary[1], mean_p = summary[2], mean_q = summary[3];
  Real on_label = 1 - smoothing, everywhere = smoothing / classes;
  Real half_weight = weight / 2, scale = dlosses[row] / 2;
  EACH_PACK(c) {
    Real x[PACK], y[PACK];
    load(x, a + c), load(y, b + c);
    EACH(i, PACK) {
      Real p = quick_exp(x[i] - total_x), q = quick_exp(y[i] - total_y), gap = x[i] - y[i];
      Real target = c + i == label ? on_label + everywhere : everywhere;
      x[i] = (p - target + half_weight * (p * (gap - mean_p) + p - q)) * scale;
      y[i] = (q - target + half_weight * (q * (mean_q - gap) + q - p)) * scale;
    }
    store(da + c, x), store(db + c, y);
  }
}
