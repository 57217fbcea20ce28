// RMS norm or, with a bias, layer norm. A block takes one row, and a thread eight of its numbers.

DEVICE float sum_over_block(float value, float* warp_sums) {
  value = sum_over_lanes<WARP>(value);
  if (threadIdx.x % WARP == 0) warp_sums[threadIdx.x / WARP] = value;
  __syncthreads();
  const int lane = threadIdx.x % WARP;
  return sum_over_lanes<WARP>(lane < blockDim.x / WARP ? warp_sums[lane] : 0);
}

KERNEL(1024) void normalize(const Activation* x, const Activation* gain, const Activation* bias, Activation* out,
                            int width, float eps) {
  __shared__ float warp_sums[2][WARP];
  const int first = 8 * threadIdx.x;
  const bool has_work = first < width;
  const int64 offset = int64(blockIdx.x) * width + first;

  Eight<Activation> gains = {}, biases = {}, numbers = {};
  if (has_work) gains = load_eight(gain + first);
  if (has_work && bias) biases = load_eight(bias + first);
  if (has_work) numbers = load_eight(x + offset);

  float mean = 0;
  if (bias) {
    for (Activation number : numbers.at) mean += to_float(number);
    mean = sum_over_block(mean, warp_sums[0]) / width;
  }
  float squares = 0;
  for (Activation number : numbers.at) squares += (to_float(number) - mean) * (to_float(number) - mean);
  const float scale = rsqrtf(sum_over_block(has_work ? squares : 0, warp_sums[1]) / width + eps);

  for (int n = 0; n < 8; n++) {
    const float normed = (to_float(numbers.at[n]) - mean) * scale;
    numbers.at[n] = to_activation(normed * to_float(gains.at[n]) + to_float(biases.at[n]));
  }
  if (has_work) *reinterpret_cast<Eight<Activation>*>(out + offset) = numbers;
}
