// Who sees whom in packed attention. Specialised as tiles.cuh is, by DROPOUT and BIAS, by STAGE, a
// number of rows: 64 or 128, and by GROUP, the query heads that share each head of keys and values.
//
// Vendors' kernels work in tiles of 64 positions or more, and a sentence has about 30. Here a warp
// owns a window of 16 rows of the buffer and one head, whichever sequences those rows belong to,
// and walks over the rows that any of them may see, 16 at a time. So the grid depends only on the
// buffer's size, and no work is spent on padding. A block has four neighbouring windows, and brings
// the rows that they see into shared memory, a stage at a time.
#include "attention/tiles.cuh"

constexpr int WARPS = 4, THREADS = 32 * WARPS, OWNED = 16 * WARPS;
constexpr float LOG2_E = 1.44269504f;

struct Side { const int *offsets, *index, *positions; i64 capacity, max_length; };
struct Problem {
  Side queries, keys;
  const unsigned* bits;  // dropout's: (head, query row, words)
  const float* bias;     // (sequence, head, query position, key position), where -inf hides a key
  i64 sequences, heads, words, causal;
  i64 bias_strides[3];
  double scale, survivor_scale;
};
// bands, or null, gets the column sums of each 16 rows, with the same stride.
struct Gradient { Matrix rows; float* bands; };
struct Span { int begin, end; };  // rows of the other side; {0, 0} if there are none

extern __shared__ Line lines[];

// 128 of a query's dropout bits lie within WORDS words. They are read two at a time.
constexpr int WORDS = 5;
__shared__ unsigned kept_words[STAGE][WORDS + 1];

DEVICE int warp() { return threadIdx.x / 32; }

// In an array (heads, query rows).
DEVICE int place_of(const Problem& p, int head, int query) {
  return head * int(p.queries.capacity) + query;
}

// What this warp owns: `count` rows from `first` on, which may be none.
struct Window {
  int first, count, head;

  DEVICE Window(const Problem& p, const Side& side, unsigned block) {
    unsigned heads = p.heads;
    first = block / heads * OWNED + 16 * warp(), head = block % heads;
    count = min(int(side.capacity) - first, 16);
  }

  DEVICE int row(int h) const { return first + lane_row() + 8 * h; }
  DEVICE bool has(int h) const { return lane_row() + 8 * h < count; }
  DEVICE Matrix head_of(Matrix x) const { return {x.data + head * WIDTH, x.stride}; }
  // Keys or values, moved so that `head_of` finds the head of this one's group.
  DEVICE Matrix shared(Matrix x) const { return {x.data + (head / GROUP - head) * WIDTH, x.stride}; }

  // Keep the window's rows of x in the block's nth set of lines.
  DEVICE Line* own(int n) const { return lines + n * OWNED + 16 * warp(); }
  DEVICE void fetch_own(int n, Matrix x) const { fetch<32, 16>(own(n), head_of(x), first, count); }
  DEVICE void write_own(int n, Matrix x, const Sums& sums) const {
    write(head_of(x), first, count, sums, own(n));
  }
  DEVICE void write_own(int n, const Gradient& x, const Sums& sums) const {
    write_own(n, x.rows, sums);
    if (x.bands && count > 0)
      write_sums(x.bands + first / 16 * x.rows.stride + head * WIDTH, own(n));
  }
};

// The keys that this lane's two queries see, or the queries that see its two keys.
template <bool OF_QUERIES>
DEVICE void find_partners(Span (&spans)[2], const Problem& p, const Window& w) {
  const Side &own = OF_QUERIES ? p.queries : p.keys, &other = OF_QUERIES ? p.keys : p.queries;
  int spare = p.sequences, sequences[2], positions[2];
  EACH(h, 2) sequences[h] = w.has(h) ? own.index[w.row(h)] : spare;
  EACH(h, 2) positions[h] = w.has(h) ? own.positions[w.row(h)] : 0;
  EACH(h, 2) spans[h] = {other.offsets[sequences[h]], other.offsets[min(sequences[h] + 1, spare)]};
  EACH(h, 2) {
    Span& span = spans[h];
    if (p.causal && OF_QUERIES) span.end = min(span.end, span.begin + positions[h] + 1);
    if (p.causal && !OF_QUERIES) span.begin += positions[h];
    if (span.begin >= span.end) span = {0, 0};
  }
}

// The rows that cover the spans of the whole warp.
DEVICE Span cover(Span a, Span b) {
  auto begin = [](Span span) { return span.end ? span.begin : 0x7fffffff; };
  return {__reduce_min_sync(WARP, min(begin(a), begin(b))),
          __reduce_max_sync(WARP, max(a.end, b.end))};
}

// The block's way over the other side's rows. Stages overlap, so that each tile lies within one.
struct Walk {
  int stage, block_end;  // the block's stage begins at this row
  int tile, end;         // and the warp's tile at this one

  DEVICE Walk(Span a, Span b) {
    __shared__ Span spans[WARPS];
    Span own = cover(a, b);
    if (lane() == 0) spans[warp()] = own;
    __syncthreads();
    Span all = cover(spans[lane() % WARPS], {0, 0});
    stage = all.begin, block_end = all.end, tile = own.begin, end = own.end;
  }

  DEVICE bool has_stage() const { return stage < block_end; }
  DEVICE bool has_tile() const { return tile < end && min(tile + 16, end) <= stage + STAGE; }
  DEVICE int staged() const { return min(STAGE, block_end - stage); }

  DEVICE void next_stage() {
    stage = stage + STAGE < block_end ? stage + STAGE - 16 : block_end;
    if (has_stage()) __syncthreads();
  }

  DEVICE void fetch_stage(Line* to, Matrix x) const {
    fetch<THREADS, STAGE>(to, x, stage, staged());
  }

  template <Role ROLE>
  DEVICE Tile read(Line* from) const { return tile_of<ROLE>(from, tile - stage, end - stage); }
};

// Four lanes bring a query's dropout bits for 64 or 128 KEYS from `position` on, in whole words.
template <int KEYS>
DEVICE void fetch_bits(unsigned* to, const Problem& p, int head, int query, int position) {
  int first = max(position, 0) / 32, count = min(int(p.words) - first, WORDS);
  const unsigned* words = p.bits + i64(place_of(p, head, query)) * int(p.words) + first;
  EACH(i, KEYS / 64) if (int word = 4 * i + lane_column(); word < count)
    start_copy<4>(address_of(to + word), words + word);
}

// One query's view of the 16 keys from `first` on. Its bits were fetched from key `origin` on.
struct View {
  unsigned seen, kept = ~0u;  // a bit for each key, shifted to this lane's first column
  const float* biases;        // from that column on

  DEVICE View(const Problem& p, int head, int query, Span keys, int first,
              const unsigned* words, int origin) {
    int position = first - keys.begin;
    int from = min(max(-position, 0), 16), to = min(max(keys.end - first, 0), 16);
    seen = ((1u << to) - (1u << from)) >> (2 * lane_column());
    if (BIAS && from < to) {
      i64 line = p.queries.index[query] * p.bias_strides[0] + head * p.bias_strides[1] +
                 p.queries.positions[query] * p.bias_strides[2];
      biases = p.bias + line + position + 2 * lane_column();
    }
    if (DROPOUT) {
      unsigned bit = max(position, 0) - (max(origin - keys.begin, 0) & ~31);
      kept = __funnelshift_r(words[bit / 32], words[bit / 32 + 1], bit) << from;
      kept >>= 2 * lane_column();
    }
  }

  DEVICE bool sees(int n, int j) const { return (seen >> (8 * n + j)) & 1; }
  DEVICE bool keeps(int n, int j) const { return (kept >> (8 * n + j)) & 1; }

  // A seen key's score, as an exponent of 2.
  DEVICE float score(float dot, float scale, int n, int j) const {
    return BIAS ? (dot * scale + biases[8 * n + j]) * LOG2_E : dot * (scale * LOG2_E);
  }
};
