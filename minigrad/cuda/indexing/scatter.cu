// x[places[i]] = values[i] for rows of `packs` packs, where the last of several writes to a row wins.
// Specialised by T and PACK. Arrays: all are dense. `writers` has an entry for each of the `size`
// rows of x, and only the named ones are touched. A place that is out of range is skipped.
// Launch: the kernels in turn, with a thread for each write, or in put_values for each pack.

DEVICE bool is_inside(i64 place, i64 size) { return place >= 0 && place < size; }

KERNEL clear_writers(const i64* places, int* writers, i64 count, i64 size) {
  take_turn();
  i64 own = thread_in_grid();
  if (own < count && is_inside(places[own], size)) writers[places[own]] = -1;
}

// The largest of some integers does not depend on their order.
KERNEL choose_writers(const i64* places, int* writers, i64 count, i64 size) {
  take_turn();
  i64 own = thread_in_grid();
  if (own < count && is_inside(places[own], size)) atomicMax(writers + places[own], int(own));
}

KERNEL put_values(const i64* places, const int* writers, i64 count, i64 size, Pack<T, PACK>* x,
                  const Pack<T, PACK>* values, bool* lasted, i64 packs) {
  take_turn();
  i64 own = thread_in_grid() / packs, column = thread_in_grid() % packs;
  if (own >= count) return;
  bool lasts = is_inside(places[own], size) && writers[places[own]] == own;
  if (column == 0) lasted[own] = lasts;
  if (lasts) x[places[own] * packs + column] = values[thread_in_grid()];
}
