// What all kernels share. There are no CUDA headers, because users have no toolkit.

typedef long long int64;
typedef unsigned short bfloat16;

#if FLOAT32_ACTIVATIONS
typedef float Activation;
#else
typedef bfloat16 Activation;
#endif

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xFFFFFFFF;

DEVICE float to_float(float value) { return value; }
DEVICE float to_float(bfloat16 value) { return __uint_as_float(unsigned(value) << 16); }
DEVICE float to_float(signed char value) { return value; }

DEVICE Activation to_activation(float value) {
#if FLOAT32_ACTIVATIONS
  return value;
#else
  if (value != value) return 0x7FC0;  // rounding could turn a NaN into a zero, and hide a failure
  unsigned bits = __float_as_uint(value);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
}

// Eight neighbouring numbers, which move in one or two instructions.
template <class Number>
struct alignas(sizeof(Number) == 1 ? 8 : 16) Eight {
  Number at[8];
};

template <class Number>
DEVICE Eight<Number> load_eight(const Number* address) {
  return *reinterpret_cast<const Eight<Number>*>(address);
}

// The sum over each group of LANES neighbouring lanes. The whole warp must call it.
template <int LANES>
DEVICE float sum_over_lanes(float value) {
#pragma unroll
  for (int distance = LANES / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, distance);
  return value;
}
