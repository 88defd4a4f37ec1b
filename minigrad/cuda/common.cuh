// What every kernel may use. No CUDA header is included, which keeps NVRTC quick.
// The launcher puts types and constants in front of each file; its header comment lists them.

using i64 = long long;  // Python's ints arrive as i64, and its floats as double

#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < n; ++i)
#define KERNEL extern "C" __global__ void
#define DEVICE __device__ __forceinline__
#define INFINITY __int_as_float(0x7f800000)

#define WARP 0xffffffffu  // every lane

struct bf16 {
  unsigned short bits;
  bf16() = default;
  DEVICE bf16(float x) {
#if __CUDA_ARCH__ >= 800
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"(x));
    bits = pair;
#else
    unsigned u = __float_as_uint(x);
    bits = x != x ? 0x7fff : (u + 0x7fff + (u >> 16 & 1)) >> 16;  // to nearest, ties to even
#endif
  }
  DEVICE operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

struct f16 {
  unsigned short bits;
  f16() = default;
  DEVICE f16(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  DEVICE operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};

template <class> constexpr bool IS_BF16 = false;
template <> constexpr bool IS_BF16<bf16> = true;

// Two 16-bit floats in one register. Making such a pair takes sm_80.
template <class T>
DEVICE unsigned pair_of(float a, float b) {
  unsigned pair;
  if (IS_BF16<T>) asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(a), "f"(b));
  else asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(a), "f"(b));
  return pair;
}

template <class T>
DEVICE float half_of(unsigned pair, int j) {
  T x;
  x.bits = pair >> 16 * j;
  return x;
}

// N neighbours, moved by the widest instructions. They must be aligned to their size, or 16 bytes.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];
};

template <class Real, int N, class T>
DEVICE void load(Real (&values)[N], const T* from) {
  Pack<T, N> pack = *reinterpret_cast<const Pack<T, N>*>(from);
  EACH(i, N) values[i] = Real(pack.at[i]);
}

// To global memory, which the kernel must not read again. Left to itself, NVRTC splits some of
// these stores into words, each of which is then a request of its own.
template <class T, int N>
DEVICE void put(void* to, Pack<T, N> pack) {
  if constexpr (sizeof pack % 16 == 0) {
    uint4 x[sizeof pack / 16];
    memcpy(x, &pack, sizeof pack);
    EACH(i, sizeof pack / 16)
      asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(static_cast<uint4*>(to) + i),
                   "r"(x[i].x), "r"(x[i].y), "r"(x[i].z), "r"(x[i].w));
  } else if constexpr (sizeof pack == 8) {
    i64 x;
    memcpy(&x, &pack, sizeof pack);
    asm volatile("st.global.b64 [%0], %1;" ::"l"(to), "l"(x));
  } else {
    *static_cast<Pack<T, N>*>(to) = pack;
  }
}

template <class Real, int N, class T>
DEVICE void store(T* to, const Real (&values)[N]) {
  if constexpr (IS_BF16<T> && N % 2 == 0 && __CUDA_ARCH__ >= 800) {
    Pack<unsigned, N / 2> pairs;
    EACH(i, N / 2) pairs.at[i] = pair_of<T>(values[2 * i], values[2 * i + 1]);
    put(to, pairs);
  } else {
    Pack<T, N> pack;
    EACH(i, N) pack.at[i] = T(values[i]);
    put(to, pack);
  }
}

// Every kernel begins with this, as it may have been launched early. It waits until the kernels
// before it have ended, and then lets the next one be launched.
DEVICE void take_turn() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

DEVICE unsigned address_of(const void* shared) { return __cvta_generic_to_shared(shared); }

DEVICE int lane() { return threadIdx.x % 32; }
DEVICE i64 thread_in_grid() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

template <class Real>
DEVICE Real lowest() { return sizeof(Real) == 4 ? -3.4028234e38 : -1.7976931348623157e308; }

// For weights that are summed with others near 1, where a subnormal result may as well be 0.
DEVICE float quick_exp(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
}
DEVICE double quick_exp(double x) { return exp(x); }

// Dropout's bits from `element` on, as far as the end of its byte.
DEVICE unsigned bits_from(const unsigned char* bits, i64 element) {
  return bits[element >> 3] >> (element & 7);
}

struct Plus {
  template <class T>
  DEVICE T operator()(T a, T b) const { return a + b; }
};

struct Larger {
  template <class T>
  DEVICE T operator()(T a, T b) const { return max(a, b); }
};

// Combine x over the lanes whose numbers differ only in the bits from FROM up to TO.
template <int FROM, int TO, class T, class Combine = Plus>
DEVICE T among_lanes(T x, Combine combine = {}) {
#pragma unroll
  for (int step = FROM; step < TO; step *= 2) x = combine(x, __shfl_xor_sync(WARP, x, step));
  return x;
}

// Combine x over a team of TEAM = blockDim.x threads, in a fixed order; each gets the result.
// If a team is more than one warp, the whole block must make the call.
template <int TEAM, class T, class Combine = Plus>
DEVICE T across(T x, Combine combine = {}) {
  x = among_lanes<1, 32>(x, combine);
  if constexpr (TEAM > 32) {
    __shared__ T partials[32];
    T* team = partials + threadIdx.y * (TEAM / 32);
    __syncthreads();
    if (threadIdx.x % 32 == 0) team[threadIdx.x / 32] = x;
    __syncthreads();
    x = team[0];
    EACH(i, TEAM / 32 - 1) x = combine(x, team[i + 1]);
  }
  return x;
}
