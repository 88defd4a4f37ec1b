// Tiles of 16 rows for tensor cores, and their way through shared memory (sm_80 and later).
// Specialised by T (bf16 or f16) and WIDTH, the length of a row: a multiple of 4; and by PITCH,
// its bytes in shared memory: a power of two from 32.
//
// Global memory is only ever read and written a whole row at a time. The cache serves a fixed
// number of requests a cycle, however few bytes each asks for.

#include "attention/matrix.cuh"

constexpr int STEPS = (WIDTH + 15) / 16;  // mma steps along a row
constexpr int PIECE = WIDTH % 8 ? 4 : 8;  // values in one copy

// A row in shared memory, filled up with zeros. Its pieces of 16 bytes change places, so
// that 8 rows spread over all banks. Padding would do that too, but would split each copy in two.
struct alignas(PITCH) Line { char bytes[PITCH]; };

DEVICE unsigned swizzle(unsigned row) {
  return 16 * (row / max(128 / PITCH, 1) % min(PITCH / 16, 8));
}

DEVICE unsigned address_in(const Line* lines, int row, int column) {
  return address_of(lines) + row * PITCH + ((2 * column) ^ swizzle(row));
}

// The address so many rows further down, where their number shares no bit with the row's.
DEVICE unsigned below(unsigned address, int rows) {
  return (address ^ swizzle(rows)) + rows * PITCH;
}

template <class Value>
DEVICE Value& shared_at(unsigned address) {
  return *static_cast<Value*>(__cvta_shared_to_generic(address));
}

// A lane has rows lane_row() + 8 h of a tile, for h = 0 and 1. In Scores and Sums,
// at[n][2 h + j] is that row's column 8 n + 2 lane_column() + j.
struct Scores { float at[2][4] = {}; };
struct Sums { float at[2 * STEPS][4] = {}; };
struct Square { unsigned at[4]; };  // 16 x 16 values of T, as four quarters
struct Tile { Square at[STEPS]; };

DEVICE int lane_row() { return lane() / 4; }
DEVICE int lane_column() { return lane() % 4; }

// Start a copy to shared memory, or fill the place with zeros.
template <int BYTES>
DEVICE void start_copy(unsigned to, const void* from, bool wanted = true) {
#define COPY(cache) \
  asm volatile("cp.async." cache ".shared.global [%0], [%1], %2, %3;" \
               ::"r"(to), "l"(from), "n"(BYTES), "r"(wanted ? BYTES : 0) : "memory")
  if constexpr (BYTES == 16) COPY("cg");
  else COPY("ca");
}

DEVICE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// THREADS threads share the pieces of `count` rows of x from `first` on, which is at most ROWS.
// `visit` gets a piece's address in the lines and in x, and whether it lies within the WIDTH.
template <int THREADS, int ROWS, class Visit>
DEVICE void each_piece(Line* lines, Matrix x, int first, int count, Visit visit) {
  constexpr int ACROSS = PITCH / (2 * PIECE), DOWN = THREADS / ACROSS;
  int row = threadIdx.x % THREADS / ACROSS, column = threadIdx.x % ACROSS * PIECE;
  unsigned address = address_in(lines, row, column);
  T* place = x.data + (first + row) * x.stride + (column < WIDTH ? column : 0);
  EACH(i, ROWS / DOWN) {
    if (i * DOWN < count - row) visit(below(address, i * DOWN), place, column < WIDTH);
    place += DOWN * x.stride;
    asm("" : "+l"(place));  // or NVRTC multiplies anew each time
  }
}

template <int THREADS, int ROWS>
DEVICE void fetch(Line* lines, Matrix x, int first, int count) {
  each_piece<THREADS, ROWS>(lines, x, first, count, start_copy<2 * PIECE>);
}

// A warp writes `count` rows of x, from row `first` on, by way of 16 lines that only it uses.
DEVICE void write(Matrix x, int first, int count, const Sums& sums, Line* lines) {
  await_copies();
  __syncwarp();
  unsigned address = address_in(lines, lane_row(), 2 * lane_column());
  EACH(n, 2 * STEPS) EACH(h, 2)
    shared_at<unsigned>(below(address ^ (16 * n), 8 * h)) =
        pair_of<T>(sums.at[n][2 * h], sums.at[n][2 * h + 1]);
  __syncwarp();
  each_piece<32, 16>(lines, x, first, count, [](unsigned from, T* to, bool inside) {
    if (inside) put(to, shared_at<Pack<unsigned, PIECE / 2>>(from));
  });
}

// The column sums of the 16 lines, in the order in which a generated kernel sums a band of rows.
DEVICE void write_sums(float* to, const Line* lines) {
  EACH(i, (WIDTH + 63) / 64) {
    int column = 64 * i + 4 * (lane() % 16);
    float sums[4] = {};
    EACH(back, 8) if (column < WIDTH) {
      unsigned address = below(address_in(lines, lane() / 16, column), 14 - 2 * back);
      auto pairs = shared_at<Pack<unsigned, 2>>(address);
      EACH(j, 4) sums[j] += half_of<T>(pairs.at[j / 2], j % 2);
    }
    EACH(j, 4) sums[j] = among_lanes<16, 32>(sums[j]);
    if (lane() < 16 && column < WIDTH) store(to + column, sums);
  }
}

// What a tile is to be: x or y in `dots`, or y in `mix`.
enum Role { LEFT, RIGHT, MIXED };

// 16 lines from `first` on. The last one before `end` stands in for any after it.
template <Role ROLE>
DEVICE Tile tile_of(Line* lines, int first = 0, int end = 16) {
  int lower = lane() / (ROLE == RIGHT ? 16 : 8) % 2;
  int further = lane() / (ROLE == RIGHT ? 8 : 16) % 2;
  unsigned address = address_in(lines, min(first + lane() % 8 + 8 * lower, end - 1), 8 * further);
  Tile tile;
  EACH(step, STEPS) {
    unsigned* x = tile.at[step].at;
#define LOAD(order) \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])                           \
               : "r"(address ^ (32 * step)) : "memory")
    if (ROLE == MIXED) LOAD(".trans");
    else LOAD("");
  }
  return tile;
}

// c (16 x 8) += a (16 x 16) b (16 x 8), where b is half n of a Square.
DEVICE void mma(float (&c)[4], const Square& a, const Square& b, int n) {
#define MMA(type)                                                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                    \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                  \
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]),                         \
        "r"(b.at[2 * n]), "r"(b.at[2 * n + 1]))
  if (IS_BF16<T>) MMA("bf16");
  else MMA("f16");
}

// x y^T
DEVICE Scores dots(const Tile& x, const Tile& y) {
  Scores s;
  EACH(step, STEPS) EACH(n, 2) mma(s.at[n], x.at[step], y.at[step], n);
  return s;
}

// sums += weights y
DEVICE void mix(Sums& sums, const Square& weights, const Tile& y) {
  EACH(step, STEPS) EACH(n, 2) mma(sums.at[2 * step + n], weights, y.at[step], n);
}

DEVICE Square rounded(const Scores& s) {
  Square x;
  EACH(n, 2) EACH(h, 2) x.at[2 * n + h] = pair_of<T>(s.at[n][2 * h], s.at[n][2 * h + 1]);
  return x;
}

DEVICE Square transposed(const Square& x) {
  Square y;
  EACH(n, 2) EACH(h, 2)
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;"
                 : "=r"(y.at[2 * n + h]) : "r"(x.at[2 * h + n]));
  return y;
}
