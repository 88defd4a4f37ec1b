// attend: y = softmax(scale q k^T + bias) v for one query and the keys that it lists.
// Specialised by T, Real, WIDTH (of a head), PACK, and TEAM, the lanes that share a key.
// Arrays: q, k and v are (rows, heads, WIDTH) with any row stride; rows (queries, count) and y are
// dense, and y is overwritten. A row out of range names no key.
// Launch: a warp for each query and head. Its teams take turns at the keys, and then pool.
#include "attention/matrix.cuh"

struct Bias { const Real* data; i64 query, head, key; };  // with its strides; `data` may be null

constexpr int TEAMS = 32 / TEAM;
constexpr int AT_ONCE = sizeof(T) == 2 ? 2 : 1;  // keys for each team; more would run out of registers

KERNEL __launch_bounds__(256)
attend(Matrix q, Matrix k, Matrix v, const i64* rows, Bias bias, T* y, i64 queries, i64 heads,
       i64 keys, i64 count, double scale) {
  take_turn();
  unsigned warp = thread_in_grid() / 32, head = warp % unsigned(heads);
  i64 query = warp / unsigned(heads);
  if (query >= queries) return;
  int own = lane() % TEAM * PACK, column = head * WIDTH + own, end = 0;
  Real Q[PACK] = {}, Y[PACK] = {}, top = lowest<Real>(), sum = 0;
  if (own < WIDTH) load(Q, q.data + query * q.stride + column);
  const Real* shifts = bias.data + query * bias.query + head * bias.head;
  rows += query * count;
#pragma unroll 8
  for (int c = lane(); c < count; c += 32) end = rows[c] >= 0 ? c + 1 : end;
  end = among_lanes<1, 32>(end, Larger{});  // Lists mostly end in padding.

  for (int first = 0; first < end; first += AT_ONCE * TEAMS) {
    Pack<T, PACK> K[AT_ONCE] = {}, V[AT_ONCE] = {};
    Real scores[AT_ONCE], before = top;
    EACH(j, AT_ONCE) {
      int c = first + j * TEAMS + lane() / TEAM;
      i64 key = c < end ? rows[c] : -1;
      bool is_listed = key >= 0 && key < keys;
      scores[j] = !is_listed ? -INFINITY : bias.data ? shifts[c * bias.key] : 0;
      if (is_listed && own < WIDTH) {
        K[j] = *reinterpret_cast<const Pack<T, PACK>*>(k.data + key * k.stride + column);
        V[j] = *reinterpret_cast<const Pack<T, PACK>*>(v.data + key * v.stride + column);
      }
    }
    EACH(j, AT_ONCE) {
      Real dot = 0;
      EACH(i, PACK) dot += Q[i] * Real(K[j].at[i]);
      scores[j] += among_lanes<1, TEAM>(dot) * Real(scale);
      top = max(top, scores[j]);
    }
    Real shrink = quick_exp(before - top);
    sum *= shrink;
    EACH(i, PACK) Y[i] *= shrink;
    EACH(j, AT_ONCE) {
      Real weight = quick_exp(scores[j] - top);
      sum += weight;
      EACH(i, PACK) Y[i] += weight * Real(V[j].at[i]);
    }
  }
  Real shrink = quick_exp(top - among_lanes<TEAM, 32>(top, Larger{}));
  sum = among_lanes<TEAM, 32>(sum * shrink);
  shrink /= sum == 0 ? 1 : sum;
  EACH(i, PACK) Y[i] = among_lanes<TEAM, 32>(Y[i] * shrink);
  if (lane() < TEAM && own < WIDTH) store(y + i64(warp) * WIDTH + own, Y);
}

// store_pair: keys[rows[i]] = k[i] and values[rows[i]] = v[i], unless the row is out of range.
// Arrays: keys and values are dense, with rows of `packs` packs. Launch: a thread for each pack of k.
KERNEL store_pair(Pack<T, PACK>* keys, Pack<T, PACK>* values, const i64* rows, Matrix k, Matrix v,
                  i64 count, i64 stored, i64 packs) {
  take_turn();
  i64 i = thread_in_grid() / packs, pack = thread_in_grid() - i * packs;
  if (i >= count || rows[i] < 0 || rows[i] >= stored) return;
  keys[rows[i] * packs + pack] = reinterpret_cast<Pack<T, PACK>*>(k.data + i * k.stride)[pack];
  values[rows[i] * packs + pack] = reinterpret_cast<Pack<T, PACK>*>(v.data + i * v.stride)[pack];
}
