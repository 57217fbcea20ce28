// The instructions that only a card has. The tests replace this file to run the kernels on a CPU.
//
// FLOAT32_ACTIVATIONS is 1 on cards without bfloat16. A "pair" is two 16-bit numbers in one word, the first in the
// low half. They are float16 on those cards and bfloat16 on all others.

#define DEVICE __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ __launch_bounds__(threads)

// Weights are read once, so they bypass the L1 cache and leave it to the activations.
DEVICE uint4 load_weights(const uint4* address) {
  uint4 loaded;
  asm volatile("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(loaded.x), "=r"(loaded.y), "=r"(loaded.z), "=r"(loaded.w)
               : "l"(address));
  return loaded;
}

DEVICE unsigned float16_pair(float first, float second) {
  unsigned pair;
  asm("{.reg .f16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high};}"
      : "=r"(pair)
      : "f"(first), "f"(second));
  return pair;
}

// a * b + c, for both halves of three pairs.
DEVICE unsigned pair_fma(unsigned a, unsigned b, unsigned c) {
  unsigned result;
#if FLOAT32_ACTIVATIONS
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
#else
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
#endif
  return result;
}

// A warp's tensor-core product of 16 weight rows and 8 batch rows, over 16 inputs.
// Lane 4 * g + t brings two pairs of each of weight row g (`upper`), weight row g + 8 (`lower`) and batch row g (`x`).
// Its `sums` are weight row g with batch rows 2t and 2t + 1, then weight row g + 8 with the same two.
DEVICE void multiply_tile(float* sums, const unsigned* upper, const unsigned* lower, const unsigned* x) {
#if FLOAT32_ACTIVATIONS
  for (int pair = 0; pair < 2; pair++)
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper[pair]), "r"(lower[pair]), "r"(x[pair]));
#else
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(x[0]), "r"(x[1]));
#endif
}
