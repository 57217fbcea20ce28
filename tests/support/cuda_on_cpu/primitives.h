// Takes the place of kernels/cuda/primitives.cuh and of CUDA's built-ins, so that g++ can run a kernel's source.
// Each thread of a block is a fiber. They take turns, and switch at a barrier or a warp instruction.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define DEVICE inline
#define KERNEL(threads) static
#define __shared__ static

struct uint4 { unsigned x, y, z, w; };
struct { unsigned x, y, z; } static threadIdx, blockIdx, blockDim, gridDim;

namespace fibers {
constexpr int MAX_THREADS = 1024, STACK_BYTES = 32768;
static struct { jmp_buf place; bool started, ended; } all[MAX_THREADS];
static char stacks[MAX_THREADS][STACK_BYTES];
static jmp_buf scheduler;
static void (*body)();
static struct Barrier { unsigned waiting, round; } block_barrier, warp_barriers[MAX_THREADS / 32];

static void wait(Barrier& barrier, unsigned parties) {
  const unsigned round = barrier.round;
  if (++barrier.waiting == parties) barrier = {0, round + 1};
  while (barrier.round == round)
    if (!_setjmp(all[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static void wait_for_warp() { wait(warp_barriers[threadIdx.x / 32], 32); }

static void run_thread() {
  body();
  all[threadIdx.x].ended = true;
  _longjmp(scheduler, 1);
}

static void resume() {
  if (_setjmp(scheduler)) return;
  if (all[threadIdx.x].started) _longjmp(all[threadIdx.x].place, 1);
  all[threadIdx.x].started = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[threadIdx.x], 0, STACK_BYTES};
  makecontext(&context, run_thread, 0);
  setcontext(&context);
}

static void run_block() {
  for (unsigned n = 0; n < blockDim.x; n++) all[n].started = all[n].ended = false;
  for (bool any = true; any;) {
    any = false;
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
      if (!all[threadIdx.x].ended) any = true, resume();
  }
}

static void** arguments;

template <class... Types, size_t... Indices>
void call(void (*kernel)(Types...), std::index_sequence<Indices...>) {
  kernel(*static_cast<Types*>(arguments[Indices])...);
}

template <class... Types>
void call(void (*kernel)(Types...)) { call(kernel, std::index_sequence_for<Types...>()); }

static void run_grid(void (*kernel)(), const unsigned* sizes, void** given) {
  body = kernel, arguments = given, gridDim = {sizes[0], sizes[1], sizes[2]}, blockDim = {sizes[3], 1, 1};
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++)
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) run_block();
}
}  // namespace fibers

inline void __syncthreads() { fibers::wait(fibers::block_barrier, blockDim.x); }
inline void __threadfence() {}
inline int atomicAdd(int* address, int value) { return (*address += value) - value; }
inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline float rsqrtf(float value) { return 1 / sqrtf(value); }
#define __expf expf
template <class Number> Number __ldg(const Number* address) { return *address; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int n = 0; n < 4; n++) result |= (bytes >> 8 * (selector >> 4 * n & 7) & 255) << 8 * n;
  return result;
}

inline float __shfl_xor_sync(unsigned, float value, int distance) {
  static float values[fibers::MAX_THREADS];
  values[threadIdx.x] = value;
  fibers::wait_for_warp();
  value = values[threadIdx.x ^ distance];
  fibers::wait_for_warp();
  return value;
}

inline uint4 load_weights(const uint4* address) { return *address; }

inline unsigned float16_pair(float first, float second) {
  return __builtin_bit_cast(unsigned short, _Float16(first)) | __builtin_bit_cast(unsigned short, _Float16(second)) << 16;
}

inline float half_of(unsigned pair, int half) {
  const unsigned short bits = pair >> 16 * half;
  return FLOAT32_ACTIVATIONS ? float(__builtin_bit_cast(_Float16, bits)) : __uint_as_float(unsigned(bits) << 16);
}

inline unsigned pair_fma(unsigned a, unsigned b, unsigned c) {
  float results[2];
  for (int half = 0; half < 2; half++) results[half] = half_of(a, half) * half_of(b, half) + half_of(c, half);
  if (FLOAT32_ACTIVATIONS) return float16_pair(results[0], results[1]);
  auto rounded = [](unsigned bits) { return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16; };
  return rounded(__float_as_uint(results[0])) | rounded(__float_as_uint(results[1])) << 16;
}

// The fragments of mma.m16n8k16, as the PTX manual lays them out.
inline void multiply_tile(float* sums, const unsigned* upper, const unsigned* lower, const unsigned* x) {
  static float weights[fibers::MAX_THREADS / 32][16][16], inputs[fibers::MAX_THREADS / 32][8][16];
  const int warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, lane = threadIdx.x % 4;
  for (int pair = 0; pair < 2; pair++)
    for (int half = 0; half < 2; half++) {
      const int k = 8 * pair + 2 * lane + half;
      weights[warp][group][k] = half_of(upper[pair], half);
      weights[warp][group + 8][k] = half_of(lower[pair], half);
      inputs[warp][group][k] = half_of(x[pair], half);
    }
  fibers::wait_for_warp();
  for (int n = 0; n < 4; n++)
    for (int k = 0; k < 16; k++) sums[n] += weights[warp][group + n / 2 * 8][k] * inputs[warp][2 * lane + n % 2][k];
  fibers::wait_for_warp();
}
