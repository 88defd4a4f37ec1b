// restore_nans: put NaN into y = relu(a b^T + bias) wherever the sum was NaN.
// Specialised by T, Y, Real and PACK.
// Arrays: a (rows, terms), b (columns, terms) and y (rows, columns) are dense; bias may be null.
// Launch: a warp for each row of a, and then one for each row of b.
// A sum can be NaN only if one of its two rows holds a huge value or a NaN. Almost always none
// does, and then this only reads a and b.
DEVICE bool is_suspect(Real x) { return !(abs(x) < 1e15f); }

KERNEL restore_nans(const T* a, const T* b, const Y* bias, Y* y, i64 rows, i64 columns, i64 terms) {
  take_turn();
  i64 line = thread_in_grid() / 32;
  if (line >= rows + columns) return;
  bool of_a = line < rows;
  line -= of_a ? 0 : rows;
  const T* own = (of_a ? a : b) + line * terms;
  bool suspect = !of_a && bias && is_suspect(Real(bias[line]));
  for (i64 first = lane() * PACK; first < terms; first += 32 * PACK) {
    Real values[PACK];
    load(values, own + first);
    EACH(i, PACK) suspect |= is_suspect(values[i]);
  }
  if (!__any_sync(WARP, suspect)) return;
  for (i64 other = lane(); other < (of_a ? columns : rows); other += 32) {
    i64 row = of_a ? line : other, column = of_a ? other : line;
    Real sum = bias ? Real(bias[column]) : 0;
    for (i64 k = 0; k < terms && sum == sum; ++k)
      sum += Real(a[row * terms + k]) * Real(b[column * terms + k]);
    if (sum != sum) y[row * columns + column] = Y(sum);
  }
}
