// The places of the true flags, in their order. Specialised by RANK, the number of their axes.
// Launch, for both kernels: a block of 256 threads for each `span` flags.

struct Shape { i64 at[RANK]; };

// count_flags: counts[block] = how many of its flags are true. `told` is the host's copy.
KERNEL count_flags(const bool* flags, i64* counts, i64* told, i64 size, i64 span) {
  take_turn();
  i64 end = min((blockIdx.x + 1) * span, size), count = 0;
  for (i64 i = blockIdx.x * span + threadIdx.x; i < end; i += 256) count += flags[i];
  count = across<256>(count);
  if (threadIdx.x == 0) counts[blockIdx.x] = told[blockIdx.x] = count;
}

// write_places: places[axis, n] = where the n-th of the `total` true flags is along that axis.
KERNEL write_places(const bool* flags, const i64* counts, i64* places, Shape shape, i64 size,
                    i64 span, i64 total) {
  take_turn();
  __shared__ int found[8];  // by each warp, in one round
  i64 end = min((blockIdx.x + 1) * span, size), before = 0;
  for (int block = threadIdx.x; block < blockIdx.x; block += 256) before += counts[block];
  before = across<256>(before);
  for (i64 first = blockIdx.x * span; first < end; first += 256) {
    i64 flat = first + threadIdx.x;
    bool flag = flat < end && flags[flat];
    unsigned votes = __ballot_sync(WARP, flag), warp = threadIdx.x / 32;
    __syncthreads();
    if (lane() == 0) found[warp] = __popc(votes);
    __syncthreads();
    i64 n = before + __popc(votes & ((1u << lane()) - 1));
    EACH(other, 8) {
      n += other < warp ? found[other] : 0;
      before += found[other];
    }
    if (!flag) continue;
    for (int axis = RANK - 1; axis >= 0; flat /= shape.at[axis--])
      places[axis * total + n] = flat % shape.at[axis];
  }
}
