// Hopper's copy engine and tensor cores, which both work while the threads go on (sm_90a).
// Specialised by T (bf16 or f16). Blocks are launched in clusters of two, here called twins.

// Every thread of both twins waits for all the others.
DEVICE void meet_twin() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Goes through phases. One ends when all its parties have arrived, and so have the bytes expected.
struct Barrier {
  i64 state;

  DEVICE void open(int parties) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address_of(this)), "r"(parties));
    asm volatile("fence.proxy.async;" ::: "memory");  // for the copy engine to see it
  }

  // At this barrier of twin 0 or 1.
  DEVICE void arrive_in(int twin) {
    asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
                 "mbarrier.arrive.shared::cluster.b64 _, [there]; }"
                 ::"r"(address_of(this)), "r"(twin) : "memory");
  }

  DEVICE void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 ::"r"(address_of(this)), "r"(bytes) : "memory");
  }

  // `phase` must be the present one, or the one before. Phase -1 has ended from the start.
  DEVICE void await_end(int phase) {
    asm volatile("{ .reg .pred ended;"
                 "again: mbarrier.try_wait.parity.shared.b64 ended, [%0], %1;"
                 "@!ended bra again; }" ::"r"(address_of(this)), "r"(phase & 1) : "memory");
  }
};

// A matrix as the driver describes it to the copy engine. It reads as zeros past its ends.
struct alignas(64) TensorMap { char opaque[128]; };

// 64 x 64 values of a matrix, with the 128-byte swizzle.
struct alignas(1024) Box {
  T at[64][64];

  DEVICE void fetch(const TensorMap& matrix, int row, int column, Barrier& filled) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 "[%0], [%1, {%2, %3}], [%4];" ::"r"(address_of(this)), "l"(&matrix), "r"(column),
                 "r"(row), "r"(address_of(&filled)) : "memory");
  }

  // One read fills this box in both twins, and counts at the barrier of each.
  DEVICE void fetch_for_both(const TensorMap& matrix, int row, int column, Barrier& filled) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(address_of(this)),
                 "l"(&matrix), "r"(column), "r"(row), "r"(address_of(&filled)), "h"(short(3))
                 : "memory");
  }

  // For the tensor cores: in units of 16 bytes, where to start and how far it is to the next box
  // and to the next 8 rows; and the swizzle.
  DEVICE i64 descriptor(int row, int column) const {
    return (address_of(&at[row][column]) & 0x3ffff) / 16 | 512ll << 16 | 64ll << 32 | 1ll << 62;
  }
};

// Products are started in batches, by groups of four warps.
DEVICE void begin_batch() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void end_batch() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int LEFT>
DEVICE void await_batches() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(LEFT) : "memory");
}

#define FIVE(n, a, b, c, d, e) "%" #n #a ", %" #n #b ", %" #n #c ", %" #n #d ", %" #n #e ", "
#define TEN(n) FIVE(n, 0, 1, 2, 3, 4) FIVE(n, 5, 6, 7, 8, 9)
#define FOUR(n) "+f"(c[n]), "+f"(c[n + 1]), "+f"(c[n + 2]), "+f"(c[n + 3])
#define SIXTEEN(n) FOUR(n), FOUR(n + 4), FOUR(n + 8), FOUR(n + 12)
#define WGMMA(type)                                                                      \
  asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %66, 0;"                            \
               "wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type              \
               "{" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) "%60, %61, %62, %63},"       \
               "%64, %65, keep, 1, 1, 0, %67; }"                                         \
               : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)                       \
               : "l"(a.descriptor(0, first)), "l"(right), "r"(int(keep)), "n"(int(!TRANSPOSED)))

// Start on c (64 x 128) = keep c + a b, for the 16 terms from `first` on. Each warp has 16 rows of
// c, and c[4 n + 2 h + j] is at row lane / 4 + 8 h and column 8 n + 2 (lane % 4) + j of those.
// If b is TRANSPOSED, its boxes have a row for each column of c.
template <bool TRANSPOSED>
DEVICE void start_product(float (&c)[64], const Box& a, const Box (&b)[2], int first, bool keep) {
  i64 right = TRANSPOSED ? b[0].descriptor(0, first) : b[0].descriptor(first, 0);
  if (IS_BF16<T>) WGMMA("bf16");
  else WGMMA("f16");
}
