// Rows by index. Specialised by T, Real, Index and PACK. Arrays are dense, and outputs are
// overwritten. An index out of range touches no memory: it reads zeros and adds nothing.
#include "indexing/faults.cuh"

// A negative index counts from the end. One that is out of range gives `rows`.
DEVICE i64 row_for(i64 index, i64 rows) {
  i64 row = index < 0 ? index + rows : index;
  return row >= 0 && row < rows ? row : rows;
}

// take_rows: y[i] = x[index[i]]. Launch: a thread for each pack of y.
KERNEL take_rows(const Pack<T, PACK>* x, const Index* index, Pack<T, PACK>* y, i64 count,
                 i64 rows, i64 packs) {
  take_turn();
  i64 place = thread_in_grid();
  if (place >= count * packs) return;
  i64 row = row_for(index[place / packs], rows);
  y[place] = row < rows ? x[row * packs + place % packs] : Pack<T, PACK>{};
}

// look_up: y[i] = x[first[i], second[i]], for an x of (outer, inner) rows; found[i] = that row's
// number. Where `second` is null, `fixed` stands for it. An index out of range is reported.
// Launch: a thread for each pack of y.
KERNEL look_up(const Pack<T, PACK>* x, const Index* first, const Index* second, i64 fixed,
               Pack<T, PACK>* y, i64* found, i64 count, i64 outer, i64 inner, i64 packs,
               i64 message, Fault* fault) {
  take_turn();
  i64 place = thread_in_grid(), own = place / packs, column = place % packs;
  if (own >= count) return;
  i64 a = row_for(first[own], outer), b = row_for(second ? second[own] : fixed, inner);
  bool sound = a < outer && b < inner;
  y[place] = sound ? x[(a * inner + b) * packs + column] : Pack<T, PACK>{};
  if (column != 0) return;
  found[own] = sound ? a * inner + b : outer * inner;
  if (a == outer) fault->report(message, first[own], outer);
  else if (!sound) fault->report(message, second[own], inner);
}

// Summing by index without atomics. Each kernel brings the sum of the x[i] with one index to that
// row of y, in one of these ways. Other rows of y are left alone.
enum Way { REPLACE, ADD, ROUND_AND_ADD };

DEVICE void finish(T* y, Real (&sum)[PACK], int way) {
  if (way != REPLACE) {
    Real start[PACK];
    load(start, y);
    EACH(j, PACK) sum[j] = (way == ROUND_AND_ADD ? Real(T(sum[j])) : sum[j]) + start[j];
  }
  store(y, sum);
}

// sum_few, for up to FEW indices. The block of a row's first index marks the others, and sums.
// Its lines of threads take the words of marks in turns. With a `fault`, an index that is negative
// or too large is reported.
// Launch: a block of 256 threads, in lines of a power of two, for each index.
constexpr int FEW = 4096;
KERNEL __launch_bounds__(256)
sum_few(const Pack<T, PACK>* x, const Index* index, T* y, i64 rows, i64 packs, i64 way,
        i64 message, Fault* fault) {
  take_turn();
  __shared__ unsigned marks[FEW / 32];
  __shared__ Real parts[PACK][256];
  int own = blockIdx.x, count = gridDim.x, thread = threadIdx.y * blockDim.x + threadIdx.x;
  i64 row = row_for(index[own], rows);
  if (fault && thread == 0 && (row == rows || row != index[own]))
    fault->report(message, index[own], rows);
  bool earlier = false, later = false;
  EACH(round, FEW / 256) if (int i = 256 * round + thread; 256 * round < count) {
    bool same = i < count && row_for(index[i], rows) == row;
    earlier |= same && i < own;
    later |= same && i > own;
    marks[i / 32] = __ballot_sync(WARP, same);
  }
  if (__syncthreads_or(earlier) || row == rows) return;
  int end = __syncthreads_or(later) ? (count + 31) / 32 : own / 32 + 1;
  int lines = min(int(blockDim.y), end - own / 32);
  for (i64 first = 0; first < packs; first += blockDim.x) {
    i64 column = first + threadIdx.x;
    Real sum[PACK] = {};
    for (int word = own / 32 + threadIdx.y; word < end && column < packs; word += blockDim.y)
      for (unsigned left = marks[word]; left;) {
        Pack<T, PACK> values[4] = {};  // These loads do not wait for each other.
        EACH(i, 4) if (left) {
          values[i] = x[(32 * word + __ffs(left) - 1) * packs + column];
          left &= left - 1;
        }
        EACH(i, 4) EACH(j, PACK) sum[j] += Real(values[i].at[j]);
      }
    if (lines > 1) {
      __syncthreads();
      EACH(j, PACK) parts[j][thread] = sum[j];
      __syncthreads();
    }
    if (threadIdx.y > 0 || column >= packs) continue;
    for (int line = 1; line < lines; ++line)
      EACH(j, PACK) sum[j] += parts[j][line * blockDim.x + threadIdx.x];
    finish(y + (row * packs + column) * PACK, sum, way);
  }
}

// For more: sort the keys (row << 32 | place), and then sum each row's run.

DEVICE i64 count_below(const i64* sorted, i64 count, i64 key) {
  i64 low = 0;
  while (low < count) {
    i64 middle = (low + count) / 2;
    if (sorted[middle] < key) low = middle + 1;
    else count = middle;
  }
  return low;
}

// sort_runs: the keys, sorted in runs of `length`. A key's place is the number of smaller ones.
// Launch: a warp for each key.
KERNEL sort_runs(const Index* index, i64* keys, i64 count, i64 rows, i64 length) {
  take_turn();
  i64 place = thread_in_grid() / 32;
  if (place >= count) return;
  auto key_at = [&](i64 at) { return row_for(index[at], rows) << 32 | at; };
  i64 key = key_at(place), first = place - place % length, end = min(first + length, count);
  int smaller = 0;
  for (i64 other = first + threadIdx.x % 32; other < end; other += 32) smaller += key_at(other) < key;
  smaller = among_lanes<1, 32>(smaller);
  if (threadIdx.x % 32 == 0) keys[first + smaller] = key;
}

// merge_runs: every 4 sorted runs become one. Launch: a thread for each key.
KERNEL merge_runs(const i64* keys, i64* merged, i64 count, i64 length) {
  take_turn();
  i64 place = thread_in_grid();
  if (place >= count) return;
  i64 key = keys[place], first = place - place % (4 * length), smaller = 0;
  EACH(run, 4) {
    i64 begin = first + run * length;
    smaller += count_below(keys + begin, min(length, count - begin), key);
  }
  merged[first + smaller] = key;
}

// A frequent token has a long run, which one thread would be slow to sum. So runs are cut into
// pieces, at each multiple of PIECE in the sorted keys.
constexpr int PIECE = 32;

// Add the rows of x that the keys name, from `first` to the end of its piece.
DEVICE void add_piece(Real (&sum)[PACK], const Pack<T, PACK>* x, const i64* keys, i64 first,
                      i64 count, i64 packs) {
  i64 row = keys[first] >> 32, end = min(count, first - first % PIECE + PIECE);
  for (bool more = true; more; first += 8) {
    i64 next[9];  // These loads do not wait for each other.
    EACH(i, 9) next[i] = first + i < end ? keys[first + i] : -1;
    Pack<T, PACK> values[8] = {};
    EACH(i, 8) if (next[i] >> 32 == row) values[i] = x[unsigned(next[i]) * packs];
    EACH(i, 8) EACH(j, PACK) sum[j] += Real(values[i].at[j]);
    more = next[8] >> 32 == row;
  }
}

DEVICE bool continues_run(const i64* keys, i64 place) {
  return place > 0 && keys[place - 1] >> 32 == keys[place] >> 32;
}

// sum_pieces: pieces[n] = the sum of the piece at n PIECE, unless that starts a run.
// Launch: a thread for each pack of `pieces`.
KERNEL sum_pieces(const Pack<T, PACK>* x, const i64* keys, Real* pieces, i64 count, i64 packs) {
  take_turn();
  i64 first = thread_in_grid() / packs * PIECE, column = thread_in_grid() % packs;
  if (first >= count || !continues_run(keys, first)) return;
  Real sum[PACK] = {};
  add_piece(sum, x + column, keys, first, count, packs);
  store(pieces + thread_in_grid() * PACK, sum);
}

// sum_runs. Launch: a thread for each pack of x; those at the start of a run do its work.
KERNEL sum_runs(const Pack<T, PACK>* x, const i64* keys, const Real* pieces, T* y, i64 count,
                i64 rows, i64 packs, i64 way) {
  take_turn();
  i64 first = thread_in_grid() / packs, column = thread_in_grid() % packs;
  if (first >= count || continues_run(keys, first)) return;
  i64 row = keys[first] >> 32;
  if (row == rows) return;
  Real sum[PACK] = {};
  add_piece(sum, x + column, keys, first, count, packs);
  for (i64 n = first / PIECE + 1; n * PIECE < count && keys[n * PIECE] >> 32 == row; ++n) {
    Real piece[PACK];
    load(piece, pieces + (n * packs + column) * PACK);
    EACH(j, PACK) sum[j] += piece[j];
  }
  finish(y + (row * packs + column) * PACK, sum, way);
}
