// Attention over packed sequences on tensor cores (sm_80 and later), with no atomics.
// Specialised as windows.cuh is, where WIDTH is a head's.
// Arrays: matrices are (rows, heads, WIDTH) with any row stride. Outputs are overwritten. Spare
// rows have no effect, and their outputs are zero. k and v have a head for each GROUP of q's, but
// dk and dv one for each of q's.
// Launch: blocks of 128 threads, with the Lines that each kernel names.
#include "attention/windows.cuh"

// What forward notes of a query: the base-2 logarithm of its denominator, and its keys. Backward
// adds delta, the sum of dy * y, which equals that of dweights * weights.
struct alignas(16) Query { float log_sum, delta; Span keys; };

#define EACH_SCORE EACH(h, 2) EACH(n, 2) EACH(j, 2)
#define SCORE(s) s.at[n][2 * h + j]

DEVICE float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// For a window of queries: bring the stage's keys, values and dropout bits.
DEVICE void fetch_keys(const Problem& p, const Window& w, const Walk& walk, const Span (&keys)[2],
                       Line* K, Matrix k, Line* V, Matrix v) {
  walk.fetch_stage(K, w.head_of(w.shared(k)));
  walk.fetch_stage(V, w.head_of(w.shared(v)));
  EACH(h, 2) if (int row = w.row(h); DROPOUT && keys[h].end)
    fetch_bits<STAGE>(kept_words[row % OWNED], p, w.head, row, walk.stage - keys[h].begin);
  await_copies();
  __syncthreads();
}

DEVICE View own_view(const Problem& p, const Window& w, const Walk& walk, Span keys, int h) {
  return {p, w.head, w.row(h), keys, walk.tile, kept_words[w.row(h) % OWNED], walk.stage};
}

// y = dropout(softmax(scale q k^T)) v, with a running maximum and sum for each query.
// notes is (heads, rows). Launch: a block for each 64 queries and head; OWNED + 2 STAGE Lines.
KERNEL __launch_bounds__(THREADS, WIDTH <= 64 ? 5 : 1)
attention_forward(const Problem p, Matrix q, Matrix k, Matrix v, Matrix y, Query* notes) {
  take_turn();
  Line *K = lines + OWNED, *V = K + STAGE;
  Window w(p, p.queries, gridDim.x - 1 - blockIdx.x);  // The last rows may still be in the cache.
  Span keys[2];
  find_partners<true>(keys, p, w);  // first, as loads return in their order
  w.fetch_own(0, q);
  float scale = p.scale, top[2] = {-3e38f, -3e38f}, sum[2] = {};
  Sums Y;
  for (Walk walk(keys[0], keys[1]); walk.has_stage(); walk.next_stage()) {
    fetch_keys(p, w, walk, keys, K, k, V, v);
    Tile Q = tile_of<LEFT>(w.own(0));
    for (; walk.has_tile(); walk.tile += 16) {
      View views[2] = {own_view(p, w, walk, keys[0], 0), own_view(p, w, walk, keys[1], 1)};
      Scores s = dots(Q, walk.read<RIGHT>(K));
      float before[2] = {top[0], top[1]};
      EACH_SCORE {
        SCORE(s) = views[h].sees(n, j) ? views[h].score(SCORE(s), scale, n, j) : -INFINITY;
        top[h] = max(top[h], SCORE(s));
      }
      EACH(h, 2) {
        top[h] = among_lanes<1, 4>(top[h], Larger{});
        float shrink = power_of_two(before[h] - top[h]);
        sum[h] *= shrink;
        EACH(n, 2 * STEPS) EACH(j, 2) Y.at[n][2 * h + j] *= shrink;
      }
      EACH_SCORE {
        float weight = power_of_two(SCORE(s) - top[h]);
        sum[h] += weight;
        SCORE(s) = views[h].keeps(n, j) ? weight : 0;
      }
      mix(Y, rounded(s), walk.read<MIXED>(V));
    }
  }
  EACH(h, 2) {
    float total = among_lanes<1, 4>(sum[h]);
    bool blind = BIAS ? total == 0 : !keys[h].end;
    float factor = !blind ? __fdividef(p.survivor_scale, total) : 0;
    EACH(n, 2 * STEPS) EACH(j, 2) Y.at[n][2 * h + j] *= factor;
    if (w.has(h) && lane_column() == 0)
      notes[place_of(p, w.head, w.row(h))] = {blind ? INFINITY : top[h] + __log2f(total), 0, keys[h]};
  }
  w.write_own(0, y, Y);
}

struct Slopes { Square weights, dscores; };

// For 16 queries and 16 keys: the weights after dropout, and the gradient of q k^T.
DEVICE Slopes slopes(const Problem& p, const Query (&queries)[2], const View (&views)[2],
                     Scores s, Scores d) {
  float scale = p.scale, survivor_scale = p.survivor_scale;
  EACH_SCORE {
    bool seen = views[h].sees(n, j);
    float score = !BIAS || seen ? views[h].score(SCORE(s), scale, n, j) : 0;
    float weight = power_of_two(score - queries[h].log_sum);
    float factor = views[h].keeps(n, j) ? survivor_scale : 0;
    SCORE(s) = seen ? weight * factor : 0;
    SCORE(d) = seen ? weight * (SCORE(d) * factor - queries[h].delta) * scale : 0;
  }
  return {rounded(s), rounded(d)};
}

// Row lane_row() + 8 h's entry on the diagonal.
DEVICE float diagonal(const Scores& s, int h) {
  return __shfl_sync(WARP, lane_row() % 2 ? s.at[h][2 * h + 1] : s.at[h][2 * h], lane_row() / 2, 4);
}

struct Gradients { Matrix y; Gradient q, k, v; };

DEVICE void backward_by_queries(const Problem& p, Matrix q, Matrix k, Matrix v, Matrix y,
                                const Query* notes, const Gradients& d) {
  Line *K = lines + 3 * OWNED, *V = K + STAGE;
  Window w(p, p.queries, blockIdx.x / 2);
  Query queries[2];
  EACH(h, 2) queries[h] = w.has(h) ? notes[place_of(p, w.head, w.row(h))] : Query{};
  w.fetch_own(0, q), w.fetch_own(1, d.y), w.fetch_own(2, y);
  Span keys[2] = {queries[0].keys, queries[1].keys};
  Sums dQ;
  for (Walk walk(keys[0], keys[1]); walk.has_stage(); walk.next_stage()) {
    fetch_keys(p, w, walk, keys, K, k, V, v);
    Tile Q = tile_of<LEFT>(w.own(0)), dY = tile_of<LEFT>(w.own(1));
    Scores deltas = dots(dY, tile_of<RIGHT>(w.own(2)));
    EACH(h, 2) queries[h].delta = diagonal(deltas, h);
    for (; walk.has_tile(); walk.tile += 16) {
      View views[2] = {own_view(p, w, walk, keys[0], 0), own_view(p, w, walk, keys[1], 1)};
      Scores s = dots(Q, walk.read<RIGHT>(K)), dweights = dots(dY, walk.read<RIGHT>(V));
      mix(dQ, slopes(p, queries, views, s, dweights).dscores, walk.read<MIXED>(K));
    }
  }
  w.write_own(0, d.q, dQ);
}

// For a window of keys: bring the stage's queries, their notes and their dropout bits. The queries
// before row `others` take theirs from `position` on.
DEVICE void fetch_queries(const Problem& p, int head, const Walk& walk, const Query* notes,
                          Query* staged, int position, int others) {
  if (int n = threadIdx.x; n < walk.staged())
    start_copy<16>(address_of(staged + n), notes + place_of(p, head, walk.stage + n));
  EACH(i, STAGE / 32) if (int n = 32 * i + threadIdx.x / 4; DROPOUT && n < walk.staged()) {
    int query = walk.stage + n;
    fetch_bits<OWNED>(kept_words[n], p, head, query, query < others ? position : 0);
  }
  await_copies();
  __syncthreads();
}

DEVICE void find_deltas(Query* staged, int count, Line* dY, Line* Y) {
  for (int first = 16 * warp(); first < count; first += OWNED) {
    Scores deltas = dots(tile_of<LEFT>(dY, first, count), tile_of<RIGHT>(Y, first, count));
    EACH(h, 2) {
      float delta = diagonal(deltas, h);
      int n = first + lane_row() + 8 * h;
      if (n < count && lane_column() == 0) staged[n].delta = delta;
    }
  }
  __syncthreads();
}

DEVICE void backward_by_keys(const Problem& p, Matrix q, Matrix k, Matrix v, Matrix y,
                             const Query* notes, const Gradients& d) {
  __shared__ Query staged[STAGE];
  Line *Q = lines + 2 * OWNED, *dY = Q + STAGE, *Y = dY + STAGE;
  Window w(p, p.keys, blockIdx.x / 2);
  // Of the block's sequences, only the first can have begun before its first key.
  int origin = w.first - 16 * warp();
  if (origin >= p.keys.capacity) return;
  int position = p.keys.positions[origin];
  int others = p.queries.offsets[min(p.keys.index[origin] + 1, int(p.sequences))];
  Span spans[2];
  find_partners<false>(spans, p, w);
  w.fetch_own(0, w.shared(k)), w.fetch_own(1, w.shared(v));
  Sums dK, dV;
  for (Walk walk(spans[0], spans[1]); walk.has_stage(); walk.next_stage()) {
    walk.fetch_stage(Q, w.head_of(q));
    walk.fetch_stage(dY, w.head_of(d.y));
    walk.fetch_stage(Y, w.head_of(y));
    fetch_queries(p, w.head, walk, notes, staged, position, others);
    find_deltas(staged, walk.staged(), dY, Y);
    Tile K = tile_of<RIGHT>(w.own(0)), V = tile_of<RIGHT>(w.own(1));
    for (; walk.has_tile(); walk.tile += 16) {
      Query queries[2];
      auto view = [&](int h) -> View {
        int query = walk.tile + lane_row() + 8 * h, n = min(query, walk.end - 1) - walk.stage;
        queries[h] = staged[n];
        if (query >= walk.end) queries[h].keys.end = queries[h].keys.begin;
        return {p, w.head, query, queries[h].keys, w.first, kept_words[n], origin};
      };
      View views[2] = {view(0), view(1)};
      Scores scores = dots(walk.read<LEFT>(Q), K), dweights = dots(walk.read<LEFT>(dY), V);
      Slopes s = slopes(p, queries, views, scores, dweights);
      mix(dV, transposed(s.weights), walk.read<MIXED>(dY));
      mix(dK, transposed(s.dscores), walk.read<MIXED>(Q));
    }
  }
  w.write_own(0, d.k, dK);
  w.write_own(1, d.v, dV);
}

// Odd blocks make dq by windows of queries, and even ones dk and dv by windows of keys. As both
// kinds run at once on nearby rows, the second to read a row finds it in the cache.
// Launch: two blocks for each 64 rows and head; 2 OWNED + 3 STAGE Lines.
KERNEL __launch_bounds__(THREADS, WIDTH <= 64 ? 3 : 1)
attention_backward(const Problem p, Matrix q, Matrix k, Matrix v, Matrix y, Matrix dy,
                   const Query* notes, Gradient dq, Gradient dk, Gradient dv) {
  take_turn();
  if (blockIdx.x % 2) backward_by_queries(p, q, k, v, y, notes, {dy, dq, dk, dv});
  else backward_by_keys(p, q, k, v, y, notes, {dy, dq, dk, dv});
}
