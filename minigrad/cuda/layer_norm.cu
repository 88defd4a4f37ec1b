// Layer norm, after the residual sum if ADD is set.
// Specialised by the types X (input), R (residual and total), Y (output) and Real, by ADD, WIDTH
// and PACK, and by TEAM, the number of threads that hold a row in their registers.
// Arrays: matrices are dense (rows, WIDTH), and vectors are Real. Outputs are overwritten, and
// inputs marked "or null" may be left out.
// Launch: blocks of (TEAM, TEAMS).
constexpr int TEAMS = 256 / TEAM;
constexpr int PACKS = (WIDTH / PACK + TEAM - 1) / TEAM;

#define EACH_VALUE EACH(p, PACKS) EACH(i, PACK)

DEVICE int column_of(int p) { return (p * TEAM + threadIdx.x) * PACK; }
DEVICE bool inside(int p) { return WIDTH % (TEAM * PACK) == 0 || column_of(p) < WIDTH; }

// This thread's share of a row. It holds zeros past the row's end.
struct Row {
  Real at[PACKS][PACK] = {};

  Row() = default;

  template <class T>
  DEVICE Row(const T* matrix, i64 row, bool wanted = true, Real otherwise = 0) {
    EACH(p, PACKS) {
      if (matrix && wanted && inside(p)) load(at[p], matrix + row * WIDTH + column_of(p));
      else if (inside(p)) EACH(i, PACK) at[p][i] = otherwise;
    }
  }

  template <class T>
  DEVICE void write(T* matrix, i64 row) const {
    EACH(p, PACKS) if (inside(p)) store(matrix + row * WIDTH + column_of(p), at[p]);
  }

  DEVICE void drop(const unsigned char* bits, i64 row, Real scale) {
    EACH(p, PACKS) if (inside(p)) {
      unsigned kept = bits_from(bits, row * WIDTH + column_of(p));
      EACH(i, PACK) at[p][i] *= kept >> i & 1 ? scale : 0;
    }
  }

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
  i64 row = i64(blockIdx.x) * TEAMS + threadIdx.y;
  bool real = row < rows;
  Row z(x, row, real);
  if (ADD && real) {
    Row skip(residual, row), shift(x_bias, 0);
    EACH_VALUE z.at[p][i] += shift.at[p][i];
    if (bits) z.drop(bits, row, scale);
    // Rounded as it is stored, so that backward recomputes the same statistics.
    EACH_VALUE z.at[p][i] = Real(R(z.at[p][i] + skip.at[p][i]));
    z.write(total, row);
  }
  z.standardise(eps);
  Row gain(weight, 0, true, 1), shift(bias, 0);
  EACH_VALUE z.at[p][i] = z.at[p][i] * gain.at[p][i] + shift.at[p][i];
  if (real) z.write(y, row);
}

// Sum a Row over the block's teams, into a row of `sums`.
DEVICE void write_block_sum(Row part, Real* sums, i64 row) {
  if constexpr (TEAMS == 1) {
    part.write(sums, row);
  } else {
    __shared__ Pack<Real, PACK> storage[TEAMS * WIDTH / PACK];
    Real* parts = storage[0].at;
    __syncthreads();
    part.write(parts, threadIdx.y);
    __syncthreads();
    for (int column = threadIdx.y * TEAM + threadIdx.x; column < WIDTH; column += 256) {
      Real sum = 0;
      EACH(team, TEAMS) sum += parts[team * WIDTH + column];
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
  Row dweight, dbias, dx_bias;
  for (i64 first = i64(blockIdx.x) * TEAMS; first < rows; first += gridDim.x * TEAMS) {
    i64 row = first + threadIdx.y;
    bool real = row < rows;
    Row z(total, row, real), d(dy, row, real), upstream(dtotal, row, ADD && real);
    Real factor = z.standardise(real ? eps : 1), sum = 0, along = 0;
    Row gain(weight, 0, true, 1);
    EACH_VALUE {
      dweight.at[p][i] += d.at[p][i] * z.at[p][i];
      dbias.at[p][i] += d.at[p][i];
      d.at[p][i] *= gain.at[p][i];
      sum += d.at[p][i];
      along += d.at[p][i] * z.at[p][i];
    }
    Real mean = across<TEAM>(sum) / WIDTH, slope = across<TEAM>(along) / WIDTH;
    if (!real) continue;
    EACH_VALUE d.at[p][i] = upstream.at[p][i] + factor * (d.at[p][i] - mean - z.at[p][i] * slope);
    d.write(dresidual, row);
    if (ADD) {
      if (bits) d.drop(bits, row, scale);
      d.write(dx, row);
      EACH_VALUE dx_bias.at[p][i] += d.at[p][i];
    }
  }
  write_block_sum(dweight, sums, blockIdx.x * (2 + ADD));
  write_block_sum(dbias, sums, blockIdx.x * (2 + ADD) + 1);
  if (ADD) write_block_sum(dx_bias, sums, blockIdx.x * 3 + 2);
}
