// The draw from one large codebook, as in `kernels/wide_sampling.py`.
//
// A block draws one batch row, and each thread holds some of the choices in its registers. Nothing is sorted: a choice's
// key says where it ranks, and each cut is a key that is found bit by bit.

constexpr int HELD = MAX_CHOICES / THREADS;
constexpr int CHOICE_BITS = 13;
static_assert(MAX_CHOICES == 1 << CHOICE_BITS, "a key has no room for its choice");
enum Cut { NONE, IN_TURN, SIDE_BY_SIDE };
typedef unsigned long long Key;

DEVICE float minus_infinity() { return __uint_as_float(0xFF800000); }
DEVICE int held_choice(int n) { return n * THREADS + threadIdx.x; }

// Keys rank like their logits, and among equal logits the first choice is the greatest.
DEVICE Key make_key(float logit, int choice) {
  const unsigned bits = __float_as_uint(logit + 0.0f);  // the addition turns -0 into 0
  const unsigned ordered = bits >> 31 ? ~bits : bits | 0x80000000;
  return Key(ordered) << CHOICE_BITS | (MAX_CHOICES - 1 - choice);
}

// The sum or the largest of the threads' values. Every thread gets the very same number.
template <bool LARGEST>
DEVICE float over_block(float value) {
  __shared__ float of_warps[THREADS / WARP];
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    const float other = __shfl_xor_sync(WHOLE_WARP, value, distance);
    value = LARGEST ? fmaxf(value, other) : value + other;
  }
  if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = value;
  __syncthreads();
  value = of_warps[0];
#pragma unroll
  for (int warp = 1; warp < THREADS / WARP; warp++)
    value = LARGEST ? fmaxf(value, of_warps[warp]) : value + of_warps[warp];
  __syncthreads();
  return value;
}

// A thread's choices. One that is cut off has a logit of -inf and a weight of 0.
struct Choices {
  float logits[HELD];
  float weights[HELD];  // unnormalised probabilities, of which the best is 1

  DEVICE Key key(int n) const { return make_key(logits[n], held_choice(n)); }

  DEVICE void penalise(const bool* repeated, int choices, float penalty) {
#pragma unroll
    for (int n = 0; n < HELD; n++)
      if (held_choice(n) < choices && repeated[held_choice(n)])
        logits[n] = logits[n] > 0 ? logits[n] / penalty : logits[n] * penalty;
  }

  DEVICE void weigh(float temperature) {
    float best = minus_infinity();
#pragma unroll
    for (int n = 0; n < HELD; n++) best = fmaxf(best, logits[n]);
    best = over_block<true>(best);
#pragma unroll
    for (int n = 0; n < HELD; n++) weights[n] = expf((logits[n] - best) / temperature);
  }

  // The weight, or the number, of the block's choices whose key is `least` or more.
  template <bool COUNT>
  DEVICE float total_from(Key least) const {
    float total = 0;
#pragma unroll
    for (int n = 0; n < HELD; n++)
      if (key(n) >= least) total += COUNT ? 1.0f : weights[n];
    return over_block<false>(total);
  }

  // The key of the choice with which the running total exceeds `limit`, or 0 if it never does.
  template <bool COUNT>
  DEVICE Key crossing(float limit) const {
    Key found = 0;
#pragma unroll 1
    for (Key bit = Key(1) << (31 + CHOICE_BITS); bit > 0; bit /= 2)
      if (total_from<COUNT>(found | bit) > limit) found |= bit;
    return found;
  }

  DEVICE void cut_below(Key least_key, float least_weight) {
#pragma unroll
    for (int n = 0; n < HELD; n++)
      if (key(n) < least_key || weights[n] < least_weight) {
        logits[n] = minus_infinity();
        weights[n] = 0;
      }
  }
};

KERNEL(THREADS) void sample_wide(const float* logits, const float* uniforms, const bool* repeated,
                                 const float* temperature, const float* top_p, const int64* top_k,
                                 const float* penalty, int64* out, int choices, int uniforms_stride, int cut,
                                 float min_p, int penalty_last, float greedy_temperature) {
  const int row = blockIdx.x;
  const bool penalises_last = penalty_last && temperature[row] > greedy_temperature;
  repeated += row * choices;

  Choices held;
#pragma unroll
  for (int n = 0; n < HELD; n++)
    held.logits[n] = held_choice(n) < choices ? logits[row * choices + held_choice(n)] : minus_infinity();
  if (!penalises_last) held.penalise(repeated, choices, penalty[row]);
  held.weigh(temperature[row]);
  const float whole = held.total_from<false>(0);

  Key kth = 0;
  if (cut != NONE && top_k[row] < choices) kth = held.crossing<true>(max(int(top_k[row]), 1) - 1);
  held.cut_below(cut == IN_TURN ? kth >> CHOICE_BITS << CHOICE_BITS : kth, min_p);

  if (cut != NONE && top_p[row] < 1) {
    // The factor gives the next smaller number, which turns "at most" into "less than".
    const float limit = cut == IN_TURN ? top_p[row] * held.total_from<false>(0) : top_p[row] * whole * 0.99999994f;
    held.cut_below(held.crossing<false>(limit), 0);
  }

  if (penalises_last) {
    held.penalise(repeated, choices, penalty[row]);
    held.weigh(temperature[row]);
  }
  const Key drawn = held.crossing<false>(uniforms[row * uniforms_stride] * held.total_from<false>(0));
  // Logits that are not finite can lead to any key.
  if (threadIdx.x == 0) out[row] = min(MAX_CHOICES - 1 - int(drawn % MAX_CHOICES), choices - 1);
}
