// attend: y = softmax(scale q k^T + bias) v for one query and the keys that it lists.
// Specialised by T, Real, WIDTH (of a head), PACK, and TEAM, the lanes that share a key.
// Arrays: q, k and v are (rows, heads, WIDTH) with any row stride; rows (queries, count) and y are
// dense, and y is overwritten. A row out of range names no key.
// Launch: a warp for each query and head. Its teams take turns at the keys, and then pool.
#include "attention/matrix.cuh"

struct Bias { const Real* data; i64 query, head, key; };  // with its strides; `data` may be null

KERNEL __launch_bounds__(256)
attend(Matrix q, Matrix k, Matrix v, const i64* rows, Bias bias, T* y, i64 queries, i64 heads,
       i64 keys, i64 count, double scale) {
  i64 warp = thread_in_grid() / 32, query = warp / heads, head = warp - query * heads;
  if (query >= queries) return;
  int lane = threadIdx.x % 32, own = lane % TEAM * PACK, column = head * WIDTH + own;
  Real Q[PACK] = {}, Y[PACK] = {}, top = lowest<Real>(), sum = 0;
  if (own < WIDTH) load(Q, q.data + query * q.stride + column);
  for (i64 first = 0; first < count; first += 32) {
    i64 listed = first + lane < count ? rows[query * count + first + lane] : -1;
    if (listed >= keys) listed = -1;
    int end = 32 - __clz(__ballot_sync(WARP, listed >= 0));  // Lists mostly end in padding.
    Real shift = 0;
    if (bias.data && listed >= 0)
      shift = bias.data[query * bias.query + head * bias.head + (first + lane) * bias.key];
#pragma unroll 4
    for (int turn = 0; turn < end; turn += 32 / TEAM) {
      i64 key = __shfl_sync(WARP, listed, turn + lane / TEAM);
      Real K[PACK] = {}, V[PACK] = {}, dot = 0, before = top;
      if (key >= 0 && own < WIDTH) {
        load(K, k.data + key * k.stride + column);
        load(V, v.data + key * v.stride + column);
      }
      EACH(i, PACK) dot += Q[i] * K[i];
      dot = among_lanes<1, TEAM>(dot);
      Real added = __shfl_sync(WARP, shift, turn + lane / TEAM);
      Real score = key >= 0 ? dot * Real(scale) + added : -INFINITY;
      top = max(top, score);
      Real shrink = quick_exp(before - top), weight = quick_exp(score - top);
      sum = sum * shrink + weight;
      EACH(i, PACK) Y[i] = Y[i] * shrink + weight * V[i];
    }
  }
  Real shrink = quick_exp(top - among_lanes<TEAM, 32>(top, Larger{}));
  sum = among_lanes<TEAM, 32>(sum * shrink);
  EACH(i, PACK) Y[i] = among_lanes<TEAM, 32>(Y[i] * shrink) / (sum == 0 ? 1 : sum);
  if (lane < TEAM && own < WIDTH) store(y + warp * WIDTH + own, Y);
}

// store_pair: keys[rows[i]] = k[i] and values[rows[i]] = v[i], unless the row is out of range.
// Arrays: keys and values are dense, with rows of `packs` packs. Launch: a thread for each pack of k.
KERNEL store_pair(Pack<T, PACK>* keys, Pack<T, PACK>* values, const i64* rows, Matrix k, Matrix v,
                  i64 count, i64 stored, i64 packs) {
  i64 i = thread_in_grid() / packs, pack = thread_in_grid() - i * packs;
  if (i >= count || rows[i] < 0 || rows[i] >= stored) return;
  keys[rows[i] * packs + pack] = reinterpret_cast<Pack<T, PACK>*>(k.data + i * k.stride)[pack];
  values[rows[i] * packs + pack] = reinterpret_cast<Pack<T, PACK>*>(v.data + i * v.stride)[pack];
}
