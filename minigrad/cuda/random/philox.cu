// Counter-based random numbers, and dropout. Specialised by T and Real, which only dropout uses.
// A key is (seed, draws). Thread i's numbers depend on the key and i alone.

// Philox4x32 (Salmon et al., 2011): 128 random bits for each counter. They recommend 10 rounds, and
// find that 7 pass BigCrush, which will do for dropout.
template <int ROUNDS = 10>
DEVICE uint4 philox(const i64* key, i64 counter) {
  unsigned k0 = key[0], k1 = key[0] >> 32;
  uint4 x = {unsigned(counter), unsigned(counter >> 32), unsigned(key[1]), unsigned(key[1] >> 32)};
  EACH(round, ROUNDS) {
    unsigned long long a = 0xD2511F53ull * x.x, b = 0xCD9E8D57ull * x.z;
    x = {unsigned(b >> 32) ^ x.y ^ k0, unsigned(b), unsigned(a >> 32) ^ x.w ^ k1, unsigned(a)};
    k0 += 0x9E3779B9u, k1 += 0xBB67AE85u;
  }
  return x;
}

DEVICE float below_one(unsigned bits) { return (bits >> 8) * 0x1p-24f; }

// next_key: key = state, and the state counts one draw. Launch: one thread.
KERNEL next_key(i64* state, i64* key) {
  take_turn();
  key[0] = state[0];
  key[1] = state[1]++;
}

// uniform, normal: y is overwritten. Launch: a thread for an element.
KERNEL uniform(const i64* key, float* y, i64 count) {
  take_turn();
  i64 i = thread_in_grid();
  if (i < count) y[i] = below_one(philox(key, i).x);
}

KERNEL normal(const i64* key, float* y, i64 count) {
  take_turn();
  i64 i = thread_in_grid();
  uint4 bits = philox(key, i);
  float radius = sqrtf(-2 * logf((bits.x + 0.5f) * 0x1p-32f));  // Box-Muller
  if (i < count) y[i] = radius * cospif(2 * below_one(bits.y));
}

// random_bits: each bit is set if its 16 random bits reach the threshold. It takes its own key,
// which saves every dropout a launch: the blocks count themselves in the draws' bits from 40 up,
// and the last puts the next number there. Launch: a thread for 4 words, and at least one block.
KERNEL random_bits(i64* state, unsigned* words, i64 count, i64 threshold) {
  take_turn();
  __shared__ i64 key[2];
  if (threadIdx.x == 0) {
    auto draws = reinterpret_cast<unsigned long long*>(state + 1);
    unsigned long long one_block = 1ull << 40, before = atomicAdd(draws, one_block);
    key[0] = state[0], key[1] = before % one_block;
    if (before / one_block == gridDim.x - 1) atomicExch(draws, key[1] + 1);
  }
  __syncthreads();
  i64 thread = thread_in_grid();
  if (4 * thread >= count) return;
  uint4 spare = philox<7>(key, 9 * thread + 8);
  unsigned lows[4] = {spare.x, spare.y, spare.z, spare.w};
  EACH(word, 4) {
    // The high bytes of 32 numbers are compared side by side, from the lowest bit to the highest.
    unsigned above = 0, reaches = ~0u;
    EACH(group, 2) {
      uint4 x = philox<7>(key, 9 * thread + 2 * word + group);
      unsigned draws[4] = {x.x, x.y, x.z, x.w};
      EACH(i, 4) {
        bool one = threshold >> 8 + 4 * group + i & 1;
        above = one ? above & draws[i] : above | draws[i];
        reaches = one ? reaches & draws[i] : reaches | draws[i];
      }
    }
    // Only the rare ties need a low byte. A word's fifth tie takes the first one's again.
    for (unsigned ties = reaches & ~above, low = lows[word]; ties; ties &= ties - 1) {
      if ((low & 255) >= (threshold & 255)) above |= ties & -ties;
      low = low >> 8 | low << 24;
    }
    if (4 * thread + word < count) words[4 * thread + word] = threshold >> 16 ? 0 : above;
  }
}

// dropout: y = x * scale where the bit is set, and x * 0 elsewhere.
// Arrays: x and y are dense; y is overwritten.
// Launch: a thread for a byte of bits.
KERNEL dropout(const T* x, const unsigned char* bits, T* y, i64 count, double scale) {
  take_turn();
  i64 first = 8 * thread_in_grid();
  if (first >= count) return;
  unsigned kept = bits_from(bits, first);
  auto factor = [&](int i) { return kept >> i & 1 ? Real(scale) : Real(0); };
  if (first + 8 <= count) {
    Real values[8];
    load(values, x + first);
    EACH(i, 8) values[i] *= factor(i);
    store(y + first, values);
  } else {
    for (int i = 0; first + i < count; ++i) y[first + i] = T(Real(x[first + i]) * factor(i));
  }
}
