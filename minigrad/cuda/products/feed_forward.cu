// The products on both sides of a ReLU (sm_90a). Specialised and launched as tiled.cuh says.
// cuBLASLt's ReLU loses NaNs, and its epilogue for the gradient is slower than a second pass.
// Arrays: y and dz are dense (rows, columns). Outputs are overwritten.
#include "products/tiled.cuh"

DEVICE unsigned relu(unsigned pair) {
  if (IS_BF16<T>) asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(0));
  else asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0));
  return pair;
}

// Ones in each half of a pair that is positive or NaN.
DEVICE unsigned mask_of(unsigned pair) {
  if (IS_BF16<T>) asm("set.gtu.u32.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(0));
  else asm("set.gtu.u32.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0));
  return pair;
}

// A bit for each of a thread's values in a tile of y, which says whether it passes the gradient.
// Both products share out their tiles alike, so these go from a thread of one to that of the other.
struct Signs {
  Pack<unsigned, 4> words = {};

  DEVICE static i64 place(const Factors& f, const Tile& tile) {
    return i64(tile.row) * ((f.columns + 255) / 256 * 2) + tile.column + threadIdx.x % 128;
  }

  DEVICE void note(int half, int i, int r, unsigned pair) {
    words.at[2 * half + i / 4] |= mask_of(pair) & 0x10001u << (i % 4 * 4 + r);
  }

  DEVICE unsigned mask(int half, int i, int r) const {
    return (words.at[2 * half + i / 4] >> (i % 4 * 4 + r) & 0x10001u) * 0xffffu;
  }
};

// y = relu(a b^T + bias). bias and signs may be null.
TILED hidden_forward(const __grid_constant__ Factors f, const unsigned* bias, T* y, Signs* signs) {
  take_turn();
  each_tile<true>(f, [&](const Tile& tile) {
    unsigned pairs[16] = {};
    EACH(n, 16) if (bias && tile.column + 8 * n < f.columns)
      pairs[n] = bias[tile.column / 2 + 4 * n + lane() % 4];
    Sums sums;
    multiply<true>(sums, f, tile);
    Signs own;
    EACH(half, 2) {
      EACH(i, 64) sums[half][i] += half_of<T>(pairs[i / 4], i % 2);
      Band band(sums[half]);
      EACH(i, 8) EACH(r, 4) band.at[i].at[r] = relu(band.at[i].at[r]);
      write(y, f, tile, half, band);
      if (signs) EACH(i, 8) EACH(r, 4) own.note(half, i, r, band.at[i].at[r]);
    }
    if (signs) put(signs + Signs::place(f, tile), own.words);
  });
}

// dz = a b, but 0 where `mask_at` gives zeros. totals (bands, columns) gets the column sums of each
// band of 16 rows of dz, in the order of a generated kernel's.
template <class Masks>
DEVICE void make_gradient(const Factors& f, const Tile& tile, T* dz, float* totals, Masks mask_at) {
  Sums sums;
  multiply<false>(sums, f, tile);
  EACH(half, 2) {
    Band band(sums[half]);
    float own[8] = {};
    EACH(back, 8) EACH(r, 4) {
      unsigned pair = band.at[7 - back].at[r] &= mask_at(half, 7 - back, r);
      EACH(j, 2) own[2 * r + j] += half_of<T>(pair, j);
    }
    write(dz, f, tile, half, band);
    EACH(i, 8) own[i] = among_lanes<16, 32>(own[i]);
    int column = tile.column + 8 * lane();
    if (lane() < 16 && column < f.columns && tile.band(half) < f.rows)
      store(totals + i64(tile.band(half) / 16) * f.columns + column, own);
  }
}

TILED hidden_backward(const __grid_constant__ Factors f, const T* y, T* dz, float* totals) {
  take_turn();
  each_tile<false>(f, [&](const Tile& tile) {
    unsigned pairs[2][8][4] = {};
    EACH(half, 2) each_piece(f, tile, half, [&](int i, i64 place) {
      uint4 piece = __ldcs(reinterpret_cast<const uint4*>(y + place));
      memcpy(pairs[half][i], &piece, sizeof piece);
    });
    auto mask_at = [&](int half, int i, int r) { return mask_of(pairs[half][i][r]); };
    make_gradient(f, tile, dz, totals, mask_at);
  });
}

// The same from y's signs, which are a sixteenth as much to read.
TILED hidden_backward_by_signs(const __grid_constant__ Factors f, const Signs* signs, T* dz,
                               float* totals) {
  take_turn();
  each_tile<false>(f, [&](const Tile& tile) {
    Signs own = signs[Signs::place(f, tile)];
    auto mask_at = [&](int half, int i, int r) { return own.mask(half, i, r); };
    make_gradient(f, tile, dz, totals, mask_at);
  });
}
