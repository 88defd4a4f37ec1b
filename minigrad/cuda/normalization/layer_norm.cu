// Layer norm, after the residual sum if ADD is set.
// Specialised by the types X (input), R (residual and total), Y (output) and Real, by ADD, WIDTH
// and PACK, and by TEAM, the number of threads that hold a row in their registers.
// Arrays: matrices are dense (rows, WIDTH), and vectors are Real. Outputs are overwritten, and
// inputs marked "or null" may be left out.
// Launch: blocks of (TEAM, TEAMS).
//
// Rows are taken from last to first. The product before leaves its last rows in the cache, and the
// one after starts with the first.
constexpr int TEAMS = 256 / TEAM;
constexpr int PACKS = (WIDTH / PACK + TEAM - 1) / TEAM;

#define EACH_VALUE EACH(p, PACKS) EACH(i, PACK)

DEVICE int column_of(int p) { return (p * TEAM + threadIdx.x) * PACK; }
DEVICE bool inside(int p) { return WIDTH % (TEAM * PACK) == 0 || column_of(p) < WIDTH; }

// This thread's share of a row, as it was loaded, or zeros. Kernels start all their loads before
// they use any, so that the waits overlap.
template <class T>
struct Loaded {
  Pack<T, PACK> at[PACKS] = {};

  DEVICE Loaded(const T* matrix, i64 row = 0) {
    EACH(p, PACKS) if (matrix && inside(p))
      at[p] = *reinterpret_cast<const Pack<T, PACK>*>(matrix + row * WIDTH + column_of(p));
  }
};

// Start to bring a row into the cache, as no register is left to load it early.
template <class T>
DEVICE void prefetch_row(const T* matrix, i64 row) {
  constexpr int LINE = 128 / sizeof(T);
  EACH(i, (WIDTH - 1) / (TEAM * LINE) + 1)
    if (int column = (i * TEAM + threadIdx.x) * LINE; matrix && column < WIDTH)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(matrix + row * WIDTH + column));
}

// Its share of dropout's bits, or ones.
struct Kept {
  unsigned at[PACKS];

  DEVICE Kept(const unsigned char* bits, i64 row) {
    EACH(p, PACKS) at[p] = bits && inside(p) ? bits_from(bits, row * WIDTH + column_of(p)) : ~0u;
  }
};

// Its share of a row to calculate with. It holds zeros past the row's end.
struct Row {
  Real at[PACKS][PACK] = {};

  Row() = default;

  template <class T>
  DEVICE Row(const Loaded<T>& loaded) { EACH_VALUE at[p][i] = Real(loaded.at[p].at[i]); }

  template <class T>
  DEVICE void write(T* matrix, i64 row) const {
    EACH(p, PACKS) if (inside(p)) store(matrix + row * WIDTH + column_of(p), at[p]);
  }

  DEVICE void drop(const Kept& kept, Real scale) {
    EACH_VALUE at[p][i] *= kept.at[p] >> i & 1 ? scale : 0;
  }

  DEVICE void multiply(const Real* weight) {
    if (!weight) return;
    Row gain = Loaded(weight);
    EACH_VALUE at[p][i] *= gain.at[p][i];
  }

  DEVICE void add(const Row& other) { EACH_VALUE at[p][i] += other.at[p][i]; }

  // Bring the row to mean 0 and variance 1, and return the factor that scaled it.
  DEVICE Real standardise(Real eps) {
    Real sum = 0, squares = 0;
    EACH_VALUE sum += at[p][i];
    Real mean = across<TEAM>(sum) / WIDTH;
    EACH_VALUE if (inside(p)) at[p][i] -= mean;
    EACH_VALUE squares += at[p][i] * at[p][i];
    Real factor = rsqrt(across<TEAM>(squares) / WIDTH + eps);
    EACH_VALUE at[p][i] *= factor;
    return factor;
  }
};

// total = residual + dropout(x + x_bias), or just x; y = standardised total * weight + bias.
// x_bias, weight, bias and bits may be null. Launch: a team for each row.
KERNEL __launch_bounds__(256)
layer_norm_forward(const X* x, const Real* x_bias, const R* residual, const Real* weight,
                   const Real* bias, const unsigned char* bits, R* total, Y* y, i64 rows,
                   double scale, double eps) {
  take_turn();
  i64 row = rows - 1 - (i64(blockIdx.x) * TEAMS + threadIdx.y);
  bool real = row >= 0;
  row = max(row, 0ll);  // A spare team must keep step with its block.
  __builtin_assume(x && (residual || !ADD));
  Kept kept(bits, row);
  Loaded input(x, row);
  Loaded skip(residual, row);
  Row z = input;
  if (ADD) {
    z.add(Loaded(x_bias));
    z.drop(kept, scale);
    z.add(skip);
    // Rounded as it is stored, so that backward recomputes the same statistics.
    EACH_VALUE z.at[p][i] = Real(R(z.at[p][i]));
    if (real) z.write(total, row);
  }
  z.standardise(eps);
  z.multiply(weight);
  z.add(Loaded(bias));
  if (real) z.write(y, row);
}

// Sum a Row over the block's teams, into a row of `sums`.
DEVICE void write_block_sum(Row part, Real* sums, i64 row) {
  if constexpr (TEAMS == 1) {
    part.write(sums, row);
  } else {
    alignas(16) __shared__ Real parts[TEAMS][WIDTH];
    __syncthreads();
    EACH_VALUE if (inside(p)) parts[threadIdx.y][column_of(p) + i] = part.at[p][i];
    __syncthreads();
    for (int column = threadIdx.y * TEAM + threadIdx.x; column < WIDTH; column += 256) {
      Real sum = 0;
      EACH(team, TEAMS) sum += parts[team][column];
      sums[row * WIDTH + column] = sum;
    }
  }
}

// dresidual = dtotal + layer norm's gradient, and dx = dropout(dresidual). Without ADD there is
// only dresidual. `sums` (blocks, 2 + ADD, WIDTH) gets each block's part of dweight, dbias and
// dx_bias. dtotal, weight and bits may be null. Launch: any number of blocks.
KERNEL __launch_bounds__(256, sizeof(Real) == 4 && PACKS * PACK <= 16 ? 2 : 1)
layer_norm_backward(const Y* dy, const R* dtotal, const R* total, const Real* weight,
                    const unsigned char* bits, X* dx, R* dresidual, Real* sums, i64 rows,
                    double scale, double eps) {
  take_turn();
  Row dweight, dbias, dx_bias;
  for (i64 first = i64(blockIdx.x) * TEAMS; first < rows; first += gridDim.x * TEAMS) {
    i64 row = rows - 1 - (first + threadIdx.y);
    bool real = row >= 0;
    row = max(row, 0ll);
    __builtin_assume(total && dy);
    Kept kept(bits, row);
    Loaded input(total, row);
    Loaded slope_of_y(dy, row);
    Loaded upstream(ADD ? dtotal : nullptr, row);
    if (i64 later = row - gridDim.x * TEAMS; later >= 0) {
      prefetch_row(total, later), prefetch_row(dy, later);
      if (ADD) prefetch_row(dtotal, later);
    }
    Row z = input, d = slope_of_y;
    Real factor = z.standardise(eps), sum = 0, along = 0;
    if (real) {
      EACH_VALUE dweight.at[p][i] += d.at[p][i] * z.at[p][i];
      dbias.add(d);
    }
    d.multiply(weight);
    EACH_VALUE sum += d.at[p][i], along += d.at[p][i] * z.at[p][i];
    Real mean = across<TEAM>(sum) / WIDTH, slope = across<TEAM>(along) / WIDTH;
    if (!real) continue;
    EACH_VALUE d.at[p][i] = factor * (d.at[p][i] - mean - z.at[p][i] * slope);
    if (ADD) d.add(upstream);
    d.write(dresidual, row);
    if (ADD) {
      d.drop(kept, scale);
      d.write(dx, row);
      dx_bias.add(d);
    }
  }
  write_block_sum(dweight, sums, blockIdx.x * (2 + ADD));
  write_block_sum(dbias, sums, blockIdx.x * (2 + ADD) + 1);
  if (ADD) write_block_sum(dx_bias, sums, blockIdx.x * 3 + 2);
}
