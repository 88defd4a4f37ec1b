// top_places: the places of a row's k best values, best first. Specialised by T and Real.
// Arrays: x is dense (rows, columns); places (rows, k) is overwritten.
// Launch: a block of 256 threads for each row. Each round finds the best that comes after the last
// round's, and reads the row from the cache.
using Rank = unsigned long long;

// An integer that grows with x. NaN is the largest, and both zeros are equal.
DEVICE Rank rank_of(Real x) {
  Rank bits = sizeof(Real) == 4 ? Rank(__float_as_uint(x + 0)) << 32 : __double_as_longlong(x + 0);
  return x != x ? ~1ull : bits >> 63 ? ~bits : bits | 1ull << 63;
}

KERNEL __launch_bounds__(256)
top_places(const T* x, i64* places, i64 columns, i64 k, bool largest) {
  x += blockIdx.x * columns;
  Rank last = ~0ull;
  int last_place = -1;
  for (int round = 0; round < k; ++round) {
    Rank best = 0;
    int place = columns;
    for (int c = threadIdx.x; c < columns; c += 256) {
      Rank rank = largest ? rank_of(x[c]) : ~rank_of(x[c]);
      bool remains = rank < last || (rank == last && c > last_place);
      if (remains && rank > best) best = rank, place = c;
    }
    last = across<256>(best, Larger{});
    last_place = -across<256>(best == last ? -place : -int(columns), Larger{});
    if (threadIdx.x == 0) places[blockIdx.x * k + round] = last_place;
  }
}
