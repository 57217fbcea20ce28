// Repetition penalty, temperature, top-k, top-p and the draw, as in `kernels/sampling.py`.
//
// A block draws one channel of one batch row. PADDED_CHOICES is a power of two, and a thread sorts two of them.

constexpr int THREADS = PADDED_CHOICES / 2;
typedef unsigned long long Key;

// Keys sort like their logits, and among equal logits the first choice is the greatest.
DEVICE Key make_key(float logit, int choice) {
  const unsigned bits = __float_as_uint(logit + 0.0f);  // the addition turns -0 into 0
  const unsigned ordered = bits >> 31 ? ~bits : bits | 0x80000000;
  return Key(ordered) << 32 | ~unsigned(choice);
}

DEVICE float logit_of(Key key) {
  const unsigned ordered = key >> 32;
  return __uint_as_float(ordered >> 31 ? ordered & 0x7FFFFFFF : ~ordered);
}

DEVICE int choice_of(Key key) { return ~unsigned(key); }

// Bitonic sort, the greatest first.
DEVICE void sort(Key* keys) {
#pragma unroll
  for (int size = 2; size <= PADDED_CHOICES; size *= 2)
#pragma unroll
    for (int distance = size / 2; distance > 0; distance /= 2) {
      const int left = 2 * threadIdx.x - threadIdx.x % distance;
      const Key first = keys[left];
      const Key second = keys[left + distance];
      if ((first < second) == ((left & size) == 0)) {
        keys[left] = second;
        keys[left + distance] = first;
      }
      __syncthreads();
    }
}

// The rank that `uniform` picks among unnormalised probabilities, which are sorted and end at the first zero.
DEVICE int pick(const float* probs, int choices, float top_p, float uniform) {
  float total = 0;
  int candidates = 0;
  while (candidates < choices && probs[candidates] > 0) total += probs[candidates++];

  float kept_total = 0;
  int kept = 0;
  while (kept < candidates && kept_total <= top_p * total) kept_total += probs[kept++];

  int rank = 0;
  float cumulative = probs[0];
  while (rank + 1 < kept && cumulative <= uniform * kept_total) cumulative += probs[++rank];
  return rank;
}

KERNEL(THREADS) void sample(const Activation* logits, const float* uniforms, const bool* repeated,
                            const float* temperature, const float* top_p, const int64* top_k, const float* penalty,
                            int64* out, int choices, int logits_row_stride, int logits_channel_stride,
                            int uniforms_row_stride, int repeated_row_stride, int repeated_channel_stride) {
  __shared__ Key keys[PADDED_CHOICES];
  __shared__ float probs[PADDED_CHOICES];
  const int channel = blockIdx.x;
  const int row = blockIdx.y;

  for (int choice = threadIdx.x; choice < PADDED_CHOICES; choice += THREADS) {
    keys[choice] = 0;  // padding sorts last, also after a NaN
    if (choice >= choices) continue;
    float logit = to_float(logits[row * logits_row_stride + channel * logits_channel_stride + choice]);
    if (repeated && repeated[row * repeated_row_stride + channel * repeated_channel_stride + choice])
      logit = logit > 0 ? logit / penalty[row] : logit * penalty[row];
    keys[choice] = make_key(logit, choice);
  }
  __syncthreads();
  sort(keys);

  // Logits that tie with the k-th stay in.
  const float best = logit_of(keys[0]);
  const float least = logit_of(keys[max(1, min(int(top_k[row]), choices)) - 1]);
  for (int rank = threadIdx.x; rank < choices; rank += THREADS) {
    const float logit = logit_of(keys[rank]);
    probs[rank] = logit < least ? 0 : expf((logit - best) / temperature[row]);
  }
  __syncthreads();

  if (threadIdx.x == 0) {
    const int rank = pick(probs, choices, top_p[row], uniforms[row * uniforms_row_stride + channel]);
    out[row * gridDim.x + channel] = choice_of(keys[rank]);
  }
}
