// Sparse products. Specialised by T, Real, PACK and SPAN, a power of two up to 32.
// Arrays: dense, with `packs` packs to a row; outputs are overwritten. The host has checked indices.
// Numerics: sums are in Real and in a fixed order.

// sparse_product: y[i] = the sum of values[e] x[columns[e]] over the entries e of row i.
// Null `values` are all 1, and a null `order` means that the entries are stored by row.
// Launch: a warp for each SPAN packs of a row of y. In a narrow row, the lanes left over share
// out the row's entries.
KERNEL sparse_product(const T* __restrict__ x, const Real* values, const i64* starts,
                      const i64* order, const i64* columns, T* y, i64 rows, i64 packs) {
  take_turn();
  i64 warp = thread_in_grid() / 32, spans = (packs + SPAN - 1) / SPAN;
  i64 row = warp / spans, pack = warp % spans * SPAN + lane() % SPAN;
  if (row >= rows) return;
  Real sum[PACK] = {};
  i64 end = pack < packs ? starts[row + 1] : 0;
#pragma unroll 4
  for (i64 k = starts[row] + lane() / SPAN; k < end; k += 32 / SPAN) {
    i64 entry = order ? order[k] : k;
    Real value = values ? values[entry] : 1, terms[PACK];
    load(terms, x + (columns[entry] * packs + pack) * PACK);
    EACH(j, PACK) sum[j] += value * terms[j];
  }
  for (int step = 16; step >= SPAN; step /= 2)
    EACH(j, PACK) sum[j] += __shfl_xor_sync(WARP, sum[j], step);
  if (lane() < SPAN && pack < packs) store(y + (row * packs + pack) * PACK, sum);
}

// sampled_product: y[e] = a[rows[e]] . b[columns[e]]. Launch: SPAN threads for each entry.
KERNEL sampled_product(const T* a, const T* b, const i64* rows, const i64* columns, Real* y,
                       i64 entries, i64 packs) {
  take_turn();
  i64 entry = thread_in_grid() / SPAN;
  Real sum = 0;
  for (i64 pack = threadIdx.x % SPAN; entry < entries && pack < packs; pack += SPAN) {
    Real left[PACK], right[PACK];
    load(left, a + (rows[entry] * packs + pack) * PACK);
    load(right, b + (columns[entry] * packs + pack) * PACK);
    EACH(j, PACK) sum += left[j] * right[j];
  }
  for (int step = SPAN / 2; step; step /= 2) sum += __shfl_xor_sync(WARP, sum, step);
  if (entry < entries && threadIdx.x % SPAN == 0) y[entry] = sum;
}
