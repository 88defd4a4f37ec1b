// Attention over packed sequences on tensor cores (sm_80 and later).
// Specialised by T (bf16 or f16), WIDTH (of a head; a multiple of 4), CAUSAL, DROPOUT and BIAS, and
// by the WARPS of a block.
//
// Vendors' kernels work in tiles of 64 positions or more, and a sentence has about 30. Here a warp
// owns a window of 16 rows of the buffer and one head, whichever sequences those rows belong to,
// and walks over the rows that any of them may see, 16 at a time. So the grid depends only on the
// buffer's size, and no work is spent on padding.
//
// Tiles go straight from global memory into mma fragments: a dot product ignores the order of its
// terms, so each lane may keep the pieces that it loaded. There is no shared memory and there are
// no atomics.
//
// Arrays: matrices are (rows, heads, WIDTH) with any row stride. Outputs are overwritten, and are
// zero in spare rows. Launch: a warp for each window and head.

constexpr int STEPS = (WIDTH + 15) / 16;        // mma steps across a head
constexpr int PIECE = WIDTH % 32 == 0 ? 4 : 2;  // registers in one load
constexpr int REGISTERS = 2 * STEPS;            // for one row, in each of the 4 lanes that share it
constexpr float LOG2_E = 1.44269504f;

// The kernels trade registers for warps in flight, where heads are narrow.
__host__ __device__ constexpr int resident(int warps) { return WIDTH <= 64 ? warps / WARPS : 1; }

struct Matrix { T* data; i64 stride; };
struct Side { const int *offsets, *index, *positions; i64 capacity, max_length; };
struct Problem {
  Side queries, keys;
  const unsigned* bits;  // dropout's: (query row, head, words)
  const float* bias;     // (head, query position, key position)
  i64 sequences, heads, words;
  double scale, survivor_scale;
};
struct Span { int begin, end; };  // rows of the other side; {0, 0} if there are none
struct alignas(16) Query { float log_sum, delta; Span keys; };

// In a 16-row tile, a lane has rows lane_row() + 8 h, for h = 0 and 1. In a 16 x 16 tile of Scores,
// at[n][2 h + j] is that row's column 8 n + 2 lane_column() + j.
struct Tile { unsigned at[2][REGISTERS]; };
struct Sums { float at[REGISTERS][4] = {}; };  // a Tile in float32
struct Scores { float at[2][4] = {}; };
struct Weights { unsigned at[4]; };  // Scores in 16 bits, as four 8 x 8 quarters

#define EACH_SCORE EACH(h, 2) EACH(n, 2) EACH(j, 2)
#define SCORE(s) s.at[n][2 * h + j]

DEVICE int lane_row() { return threadIdx.x % 32 / 4; }
DEVICE int lane_column() { return threadIdx.x % 4; }

template <class Combine>
DEVICE float along_row(float x, Combine combine) {
  x = combine(x, __shfl_xor_sync(WARP, x, 1));
  return combine(x, __shfl_xor_sync(WARP, x, 2));
}

DEVICE float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

template <class> constexpr bool IS_BF16 = false;
template <> constexpr bool IS_BF16<bf16> = true;

DEVICE unsigned pair_of(float a, float b) {
  unsigned pair;
  if (IS_BF16<T>) asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(a), "f"(b));
  else asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(a), "f"(b));
  return pair;
}

DEVICE float half_of(unsigned pair, int j) {
  T x;
  x.bits = pair >> 16 * j;
  return x;
}

#define MMA(type)                                                                     \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                  \
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                         \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                \
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b0), "r"(b1))

// c (16 x 8) += a (16 x 16) b (16 x 8)
DEVICE void mma(float (&c)[4], const Weights& a, unsigned b0, unsigned b1) {
  if (IS_BF16<T>) MMA("bf16");
  else MMA("f16");
}

DEVICE unsigned transposed(unsigned quarter) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(quarter));
  return quarter;
}

DEVICE Weights transposed(const Weights& w) {
  return {transposed(w.at[0]), transposed(w.at[2]), transposed(w.at[1]), transposed(w.at[3])};
}

DEVICE Weights rounded(const Scores& s) {
  Weights w;
  EACH(n, 2) EACH(h, 2) w.at[2 * n + h] = pair_of(s.at[n][2 * h], s.at[n][2 * h + 1]);
  return w;
}

// x y^T
DEVICE Scores dots(const Tile& x, const Tile& y) {
  Scores s;
  EACH(step, STEPS) EACH(n, 2) {
    int r = 2 * step;
    Weights a = {x.at[0][r], x.at[1][r], x.at[0][r + 1], x.at[1][r + 1]};
    mma(s.at[n], a, y.at[n][r], y.at[n][r + 1]);
  }
  return s;
}

// sums += w y
DEVICE void mix(Sums& sums, const Weights& w, const Tile& y) {
  EACH(r, REGISTERS) mma(sums.at[r], w, transposed(y.at[0][r]), transposed(y.at[1][r]));
}

// What this warp owns.
struct Window {
  int first, head;

  DEVICE Window(const Problem& p, unsigned block) {
    unsigned warp = block * WARPS + threadIdx.x / 32, heads = p.heads;
    first = warp / heads * 16, head = warp % heads;
  }

  DEVICE int row(int h) const { return first + lane_row() + 8 * h; }

  // The piece that starts at register r of a row, or null past the head's end.
  DEVICE Pack<unsigned, PIECE>* piece(Matrix x, int row, int r) const {
    int column = 8 * r + 2 * PIECE * lane_column();
    if (WIDTH % 16 && column >= WIDTH) return nullptr;
    return reinterpret_cast<Pack<unsigned, PIECE>*>(x.data + row * x.stride + head * WIDTH + column);
  }

  // Rows `from` to `from` + 16, with zeros for those at or past `end`.
  DEVICE Tile read(Matrix x, int from, int end) const {
    Tile tile;
    EACH(h, 2) EACH(i, REGISTERS / PIECE) {
      int row = from + lane_row() + 8 * h;
      auto source = piece(x, row, i * PIECE);
      Pack<unsigned, PIECE> values = {};
      if (row < end && (WIDTH % 16 == 0 || source)) values = *source;
      EACH(r, PIECE) tile.at[h][i * PIECE + r] = values.at[r];
    }
    return tile;
  }

  DEVICE void write(Matrix x, i64 capacity, const Sums& sums) const {
    EACH(h, 2) EACH(i, REGISTERS / PIECE) {
      Pack<unsigned, PIECE> values;
      EACH(r, PIECE) {
        const float* sum = sums.at[i * PIECE + r];
        values.at[r] = pair_of(sum[2 * h], sum[2 * h + 1]);
      }
      auto target = piece(x, row(h), i * PIECE);
      if (row(h) < capacity && (WIDTH % 16 == 0 || target)) *target = values;
    }
  }
};

// The keys that a query sees, or the queries that see a key.
template <bool IS_QUERY>
DEVICE Span partners(const Problem& p, int row) {
  const Side &own = IS_QUERY ? p.queries : p.keys, &other = IS_QUERY ? p.keys : p.queries;
  int sequence = row < own.capacity ? own.index[row] : p.sequences;
  if (sequence >= p.sequences) return {0, 0};
  Span span = {other.offsets[sequence], other.offsets[sequence + 1]};
  if (CAUSAL) {
    int diagonal = span.begin + row - own.offsets[sequence];
    if (IS_QUERY) span.end = min(span.end, diagonal + 1);
    else span.begin = diagonal;
  }
  return span.begin < span.end ? span : Span{0, 0};
}

// The rows that cover the spans of the whole window.
DEVICE Span cover(Span a, Span b) {
  auto begin = [](Span span) { return span.end ? span.begin : 0x7fffffff; };
  return {__reduce_min_sync(WARP, min(begin(a), begin(b))),
          __reduce_max_sync(WARP, max(a.end, b.end))};
}

// One query's view of the 16 keys from `first` on.
struct View {
  unsigned seen, kept = ~0u;  // a bit for each key, shifted to this lane's first column
  const float* biases;        // from that column on

  DEVICE View(const Problem& p, int query, int head, Span keys, int first) {
    int from = min(max(keys.begin - first, 0), 16), to = min(max(keys.end - first, 0), 16);
    seen = (1u << to) - (1u << from) >> 2 * lane_column();
    if (BIAS && from < to) {
      i64 line = head * p.queries.max_length + p.queries.positions[query];
      biases = p.bias + line * p.keys.max_length + first - keys.begin + 2 * lane_column();
    }
    if (DROPOUT && from < to) {
      const unsigned* words = p.bits + (query * p.heads + head) * p.words;
      int position = first - keys.begin, word = position >> 5;
      unsigned low = word >= 0 ? words[word] : 0, high = word + 1 < p.words ? words[word + 1] : 0;
      kept = __funnelshift_r(low, high, position & 31) >> 2 * lane_column();
    }
  }

  DEVICE bool sees(int n, int j) const { return seen >> 8 * n + j & 1; }

  // A seen key's score, as an exponent of 2.
  DEVICE float score(float dot, float scale, int n, int j) const {
    return BIAS ? (dot * scale + biases[8 * n + j]) * LOG2_E : dot * (scale * LOG2_E);
  }

  DEVICE bool keeps(int n, int j) const { return kept >> 8 * n + j & 1; }
};

// y = dropout(softmax(scale q k^T)) v, with a running maximum and sum for each query.
// notes (rows, heads) gets each query's keys, and the base-2 logarithm of its denominator.
KERNEL __launch_bounds__(32 * WARPS, resident(16))
attention_forward(const Problem p, Matrix q, Matrix k, Matrix v, Matrix y, Query* notes) {
  Window w(p, blockIdx.x);
  if (w.first >= p.queries.capacity) return;
  Tile Q = w.read(q, w.first, p.queries.offsets[p.sequences]);
  Span keys[2] = {partners<true>(p, w.row(0)), partners<true>(p, w.row(1))};
  Span all = cover(keys[0], keys[1]);
  float scale = p.scale, top[2] = {-3e38f, -3e38f}, sum[2] = {};
  Sums Y;
  for (int key = all.begin; key < all.end; key += 16) {
    Tile K = w.read(k, key, all.end), V = w.read(v, key, all.end);
    View views[2] = {{p, w.row(0), w.head, keys[0], key}, {p, w.row(1), w.head, keys[1], key}};
    Scores s = dots(Q, K);
    float before[2] = {top[0], top[1]};
    EACH_SCORE {
      SCORE(s) = views[h].sees(n, j) ? views[h].score(SCORE(s), scale, n, j) : -INFINITY;
      top[h] = max(top[h], SCORE(s));
    }
    EACH(h, 2) {
      top[h] = along_row(top[h], Larger{});
      float shrink = power_of_two(before[h] - top[h]);
      sum[h] *= shrink;
      EACH(r, REGISTERS) EACH(j, 2) Y.at[r][2 * h + j] *= shrink;
    }
    EACH_SCORE {
      float weight = power_of_two(SCORE(s) - top[h]);
      sum[h] += weight;
      SCORE(s) = views[h].keeps(n, j) ? weight : 0;
    }
    mix(Y, rounded(s), V);
  }
  EACH(h, 2) {
    float total = along_row(sum[h], Plus{});
    float factor = keys[h].end ? float(p.survivor_scale) / total : 0;
    EACH(r, REGISTERS) EACH(j, 2) Y.at[r][2 * h + j] *= factor;
    if (w.row(h) < p.queries.capacity && lane_column() == 0)
      notes[w.row(h) * p.heads + w.head] = {top[h] + __log2f(total), 0, keys[h]};
  }
  w.write(y, p.queries.capacity, Y);
}

struct Slopes { Weights weights, dscores; };

// For 16 queries and 16 keys: the weights after dropout, and the gradient of q k^T.
DEVICE Slopes slopes(const Problem& p, int head, int query, const Query (&queries)[2], int key,
                     const Tile& Q, const Tile& K, const Tile& V, const Tile& dY) {
  View views[2] = {{p, query + lane_row(), head, queries[0].keys, key},
                   {p, query + lane_row() + 8, head, queries[1].keys, key}};
  float scale = p.scale, survivor_scale = p.survivor_scale;
  Scores s = dots(Q, K), d = dots(dY, V);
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

// The Queries of 16 rows, from what the forward kernel noted. Those at or past `end` see no key.
DEVICE void recall(Query (&queries)[2], const Problem& p, const Query* notes, int head, int from,
                   int end, const Tile& Y, const Tile& dY) {
  EACH(h, 2) {
    int row = from + lane_row() + 8 * h;
    queries[h] = row < end ? notes[row * p.heads + head] : Query{};
    float delta = 0;  // the sum of dy * y, which equals that of dweights * weights
    EACH(r, REGISTERS) EACH(j, 2) delta += half_of(dY.at[h][r], j) * half_of(Y.at[h][r], j);
    queries[h].delta = along_row(delta, Plus{});
  }
}

// Odd blocks make dq by windows of queries, and even ones dk and dv by windows of keys. As both
// kinds run at once on nearby rows, the second to read a row finds it in the cache.
KERNEL __launch_bounds__(32 * WARPS, resident(12))
attention_backward(const Problem p, Matrix q, Matrix k, Matrix v, Matrix y, Matrix dy,
                   const Query* notes, Matrix dq, Matrix dk, Matrix dv) {
  Window w(p, blockIdx.x / 2);
  Query queries[2];
  if (blockIdx.x % 2) {
    if (w.first >= p.queries.capacity) return;
    int count = p.queries.offsets[p.sequences];
    Tile Q = w.read(q, w.first, count), dY = w.read(dy, w.first, count);
    recall(queries, p, notes, w.head, w.first, count, w.read(y, w.first, count), dY);
    Span all = cover(queries[0].keys, queries[1].keys);
    Sums dQ;
    for (int key = all.begin; key < all.end; key += 16) {
      Tile K = w.read(k, key, all.end), V = w.read(v, key, all.end);
      mix(dQ, slopes(p, w.head, w.first, queries, key, Q, K, V, dY).dscores, K);
    }
    w.write(dq, p.queries.capacity, dQ);
  } else {
    if (w.first >= p.keys.capacity) return;
    int count = p.keys.offsets[p.sequences];
    Tile K = w.read(k, w.first, count), V = w.read(v, w.first, count);
    Span all = cover(partners<false>(p, w.row(0)), partners<false>(p, w.row(1)));
    Sums dK, dV;
    for (int query = all.begin; query < all.end; query += 16) {
      Tile Q = w.read(q, query, all.end), dY = w.read(dy, query, all.end);
      recall(queries, p, notes, w.head, query, all.end, w.read(y, query, all.end), dY);
      Slopes s = slopes(p, w.head, query, queries, w.first, Q, K, V, dY);
      mix(dV, transposed(s.weights), dY);
      mix(dK, transposed(s.dscores), Q);
    }
    w.write(dk, p.keys.capacity, dK);
    w.write(dv, p.keys.capacity, dV);
  }
}
