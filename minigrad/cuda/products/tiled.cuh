// A matrix product whose kernel finishes each tile of 128 x 128 while it is in registers (sm_90a).
// Specialised by T (bf16 or f16) and STAGES.
//
// One thread has the copy engine fill a ring of stages, each with 64 terms of a tile's sums. Two
// groups of four warps take the block's tiles in turns, so that one has the tensor cores while the
// other finishes and stores. Twins make tiles side by side, and each reads half of a for both.
// Launch: as `launch_tiled` in tiled.py does.
#include "products/hopper.cuh"

#define TILED KERNEL __cluster_dims__(2, 1, 1) __launch_bounds__(384, 1)

// a is (rows, terms). b is (terms, columns), or TRANSPOSED. columns is a multiple of 8.
struct Factors { TensorMap a, b; int rows, terms, columns; };

using Eight = Pack<unsigned, 4>;  // values of T
using Sums = float[2][64];        // the upper and lower half of a tile, as in `start_product`

struct Shared {
  struct { Box a[2], b[2]; } stages[STAGES];
  Eight rows[8][16][16];  // 16 for each warp, on their way from fragments to whole rows
  Barrier filled[STAGES], emptied[STAGES];
};

extern __shared__ Shared shared[];

// The block's nth tile. Tiles that are made at one time span the smaller factor, which so stays in
// the cache while the larger one is read once.
struct Tile {
  int row, column, n;
  bool exists, is_last;

  DEVICE Tile(const Factors& f, int n) : n(n) {
    unsigned down = (f.rows + 127) / 128, across = (f.columns + 255) / 256, pairs = gridDim.x / 2;
    unsigned number = blockIdx.x / 2 + n * pairs;
    row = 128 * (f.rows < f.columns ? number % down : number / across);
    column = 256 * (f.rows < f.columns ? number / down : number % across) + 128 * (blockIdx.x % 2);
    exists = number < down * across, is_last = number + pairs >= down * across;
  }

  // The first of this warp's 16 rows in that half.
  DEVICE int band(int half) const { return row + 64 * half + 16 * (threadIdx.x / 32 % 4); }
};

template <bool TRANSPOSED>
DEVICE void fill_stages(const Factors& f) {
  int turn = 0, twin = blockIdx.x % 2;
  for (Tile tile(f, 0); tile.exists; tile = Tile(f, tile.n + 1)) {
#pragma unroll 1
    for (int term = 0; term < f.terms; term += 64, ++turn) {
      auto& stage = shared->stages[turn % STAGES];
      Barrier& filled = shared->filled[turn % STAGES];
      shared->emptied[turn % STAGES].await_end(turn / STAGES - 1);
      filled.arrive_and_expect(sizeof stage);
      stage.a[twin].fetch_for_both(f.a, tile.row + 64 * twin, term, filled);
      EACH(half, 2) {
        int column = tile.column + 64 * half;
        stage.b[half].fetch(f.b, TRANSPOSED ? column : term, TRANSPOSED ? term : column, filled);
      }
    }
  }
}

// Barriers 1 and 2 hand the tensor cores from group to group.
template <bool TRANSPOSED>
DEVICE void multiply(Sums& sums, const Factors& f, const Tile& tile) {
  auto release = [](int turn) {
    if (lane() < 2) shared->emptied[turn % STAGES].arrive_in(lane());
  };
  if (tile.n) asm volatile("bar.sync %0, 256;" ::"r"(1 + tile.n % 2) : "memory");
  int steps = (f.terms + 63) / 64, turn = tile.n * steps;
  for (int step = 0; step < steps; ++step, ++turn) {
    auto& stage = shared->stages[turn % STAGES];
    shared->filled[turn % STAGES].await_end(turn / STAGES);
    begin_batch();
    EACH(i, 4) EACH(half, 2)
      start_product<TRANSPOSED>(sums[half], stage.a[half], stage.b, 16 * i, step || i);
    end_batch();
    await_batches<1>();
    if (step) release(turn - 1);
  }
  if (!tile.is_last) asm volatile("bar.arrive %0, 256;" ::"r"(2 - tile.n % 2) : "memory");
  await_batches<0>();
  release(turn - 1);
  // The compiler must not read the sums any earlier.
  EACH(half, 2) EACH(i, 64) asm volatile("" : "+f"(sums[half][i])::"memory");
}

// `make` gets each Tile in four warps, and must `multiply` once. Loads that it starts before that
// arrive while the product is made.
template <bool TRANSPOSED, class Make>
DEVICE void each_tile(const Factors& f, Make make) {
  if (int n = threadIdx.x; n < STAGES) shared->filled[n].open(1), shared->emptied[n].open(8);
  meet_twin();
  if (int group = __shfl_sync(WARP, threadIdx.x / 128, 0); group == 2) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 256) fill_stages<TRANSPOSED>(f);
    __syncwarp();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    for (Tile tile(f, group); tile.exists; tile = Tile(f, tile.n + 2)) make(tile);
  }
  meet_twin();  // which may still arrive at this block's barriers
}

// A warp's 16 rows of a tile, rounded. Lane l has piece l % 16 of each row 2 i + l / 16.
struct Band {
  Eight at[8];

  DEVICE Band(const float (&sums)[64]) {
    auto place = [](int row, int n) { return &shared->rows[threadIdx.x / 32][row][n ^ row % 8]; };
    __syncwarp();
    EACH(i, 8) {
      auto pair = [x = sums + 8 * i](int j) { return pair_of<T>(x[2 * j], x[2 * j + 1]); };
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                   ::"r"(address_of(place(lane() % 16, 2 * i + lane() / 16))), "r"(pair(0)),
                   "r"(pair(1)), "r"(pair(2)), "r"(pair(3)) : "memory");
    }
    __syncwarp();
    EACH(i, 8) at[i] = *place(2 * i + lane() / 16, lane() % 16);
  }
};

// `visit` gets the number of each of this lane's pieces of a Band, and its place in a dense matrix.
template <class Visit>
DEVICE void each_piece(const Factors& f, const Tile& tile, int half, Visit visit) {
  int row = tile.band(half) + lane() / 16, column = tile.column + 8 * (lane() % 16);
  int count = column < f.columns ? f.rows - row : 0;
  i64 first = i64(row) * f.columns + column;
  EACH(i, 8) if (2 * i < count) visit(i, first + 2 * i * f.columns);
}

DEVICE void write(T* y, const Factors& f, const Tile& tile, int half, const Band& band) {
  each_piece(f, tile, half, [&](int i, i64 place) { put(y + place, band.at[i]); });
}
