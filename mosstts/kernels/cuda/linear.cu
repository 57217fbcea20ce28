// out = activation(x W^T + bias) + residual, for a step's few rows.
//
// A block makes 16 weight rows for up to 8 * BATCH_TILES batch rows, and its WARPS share the inputs out. The weights
// are the plain row-major forms of 16, 8 or 4 BITS, and are widened in registers. A batch row's sums never depend on
// the other rows.

constexpr int THREADS = WARPS * WARP;
constexpr int TILE_ROWS = 16;
constexpr int BATCH_ROWS = 8 * BATCH_TILES;
constexpr int CHUNK_INPUTS = 128 / BITS;  // a lane loads 16 bytes of a row at once, which is one int4 group
constexpr int CHUNK_STRIDE = 4 * WARPS;   // four lanes of each warp work on one weight row

enum ActivationKind { NO_ACTIVATION, SILU, GELU_TANH };

#if FLOAT32_ACTIVATIONS
constexpr unsigned ONE = 0x3C003C00, MINUS_ONE = 0xBC00BC00;
constexpr unsigned BASE = 0x64006400;               // 1024: an integer in its low bits adds exactly
constexpr unsigned MINUS_BASE_AND_8 = 0xE408E408;
constexpr float INPUT_SCALE = 1.0f / 64;            // activations reach 169,000, and float16 ends at 65,504
#else
constexpr unsigned ONE = 0x3F803F80, MINUS_ONE = 0xBF80BF80;
constexpr unsigned BASE = 0x43004300;               // 128: an integer in its low bits adds exactly
constexpr unsigned MINUS_BASE_AND_8 = 0xC308C308;
constexpr float INPUT_SCALE = 1.0f;
#endif

struct Matrix {
  const uint4* chunks;
  const bfloat16* scales;   // int8: one for each row; int4: one for each chunk
  const bfloat16* middles;  // int4 only
  int chunks_per_row;
};

struct Chunk {
  unsigned words[4];
  bfloat16 scale, middle;
};

// Beyond the row's end, a chunk is all zeros.
DEVICE Chunk load_chunk(const Matrix& matrix, int row, int index) {
  Chunk chunk = {};
  if (index < matrix.chunks_per_row) {
    int64 offset = int64(row) * matrix.chunks_per_row + index;
    uint4 loaded = load_weights(matrix.chunks + offset);
    chunk = {{loaded.x, loaded.y, loaded.z, loaded.w}, 0, 0};
    if (BITS == 4) {
      chunk.scale = __ldg(matrix.scales + offset);
      chunk.middle = __ldg(matrix.middles + offset);
    }
  }
  return chunk;
}

DEVICE unsigned both_halves(bfloat16 value) {
#if FLOAT32_ACTIVATIONS
  return float16_pair(to_float(value), to_float(value));
#else
  return value * 0x10001u;
#endif
}

// The chunk's weights 2 * pair and 2 * pair + 1. An int8 row's scale comes later.
DEVICE unsigned weight_pair(const Chunk& chunk, int pair) {
#if BITS == 16
  return chunk.words[pair];
#elif BITS == 8
  // A signed byte is its low seven bits, less its high bit.
  unsigned bytes = __byte_perm(chunk.words[pair / 2], 0, pair % 2 ? 0x4342 : 0x4140);
  return pair_fma((bytes & 0x00800080) | BASE, MINUS_ONE, (bytes & 0x007F007F) | BASE);
#else
  // The even input's level is in the high four bits of the byte.
  unsigned word = chunk.words[pair / 4];
  unsigned levels = __byte_perm(word >> 4, word, 0x0400 + 0x0101 * (pair % 4)) & 0x000F000F;
  unsigned centred = pair_fma(levels | BASE, ONE, MINUS_BASE_AND_8);
  return pair_fma(centred, both_halves(chunk.scale), both_halves(chunk.middle));
#endif
}

// Eight inputs as four pairs, or zeros.
DEVICE uint4 load_inputs(const Activation* address, bool exists) {
  if (!exists) return {0, 0, 0, 0};
#if FLOAT32_ACTIVATIONS
  Eight<float> x = load_eight(address);
  for (float& value : x.at) value *= INPUT_SCALE;
  return {float16_pair(x.at[0], x.at[1]), float16_pair(x.at[2], x.at[3]), float16_pair(x.at[4], x.at[5]),
          float16_pair(x.at[6], x.at[7])};
#else
  return *reinterpret_cast<const uint4*>(address);
#endif
}

DEVICE float activate(float value, int kind) {
  if (kind == SILU) return value / (1 + expf(-value));
  if (kind == GELU_TANH) return 0.5f * value * (1 + tanhf(0.7978845608f * (value + 0.044715f * value * value * value)));
  return value;
}

// With `gated`, the matrix has 2 * outputs rows: the gates, then the values that they multiply.
KERNEL(THREADS) void linear(const Activation* x, const uint4* weights, const bfloat16* scales, const bfloat16* middles,
                            const Activation* bias, const Activation* residual, Activation* out, int batch, int inputs,
                            int outputs, int activation, int gated) {
  __shared__ float warp_sums[WARPS][TILE_ROWS][BATCH_ROWS];
  const Matrix matrix = {weights, scales, middles, inputs / CHUNK_INPUTS};
  const int warp = threadIdx.x / WARP;
  const int group = threadIdx.x % WARP / 4;
  const int lane_in_group = threadIdx.x % 4;
  const int first_batch_row = blockIdx.x * BATCH_ROWS;
  const int tile_outputs = gated ? TILE_ROWS / 2 : TILE_ROWS;
  const int first_output = blockIdx.y * tile_outputs;

  // A tile that overhangs the matrix reads its last row again.
  const int upper_row = min(first_output + group, outputs - 1);
  const int lower_row = gated ? upper_row + outputs : min(first_output + group + 8, outputs - 1);

  // The weights are always CHUNKS_AHEAD loads ahead of the arithmetic, which hides the memory's latency.
  Chunk upper[CHUNKS_AHEAD], lower[CHUNKS_AHEAD];
#pragma unroll
  for (int slot = 0; slot < CHUNKS_AHEAD; slot++) {
    upper[slot] = load_chunk(matrix, upper_row, 4 * warp + lane_in_group + slot * CHUNK_STRIDE);
    lower[slot] = load_chunk(matrix, lower_row, 4 * warp + lane_in_group + slot * CHUNK_STRIDE);
  }

  float sums[BATCH_TILES][4] = {};
  for (int start = 4 * warp; start < matrix.chunks_per_row; start += CHUNKS_AHEAD * CHUNK_STRIDE) {
#pragma unroll
    for (int slot = 0; slot < CHUNKS_AHEAD; slot++) {
      const int index = start + lane_in_group + slot * CHUNK_STRIDE;
      const Chunk upper_chunk = upper[slot];
      const Chunk lower_chunk = lower[slot];
      upper[slot] = load_chunk(matrix, upper_row, index + CHUNKS_AHEAD * CHUNK_STRIDE);
      lower[slot] = load_chunk(matrix, lower_row, index + CHUNKS_AHEAD * CHUNK_STRIDE);
#pragma unroll
      for (int piece = 0; piece < CHUNK_INPUTS / 8; piece++) {
        unsigned upper_pairs[4], lower_pairs[4];
#pragma unroll
        for (int pair = 0; pair < 4; pair++) {
          upper_pairs[pair] = weight_pair(upper_chunk, 4 * piece + pair);
          lower_pairs[pair] = weight_pair(lower_chunk, 4 * piece + pair);
        }
#pragma unroll
        for (int tile = 0; tile < BATCH_TILES; tile++) {
          const int batch_row = first_batch_row + 8 * tile + group;
          const Activation* address = x + int64(batch_row) * inputs + index * CHUNK_INPUTS + 8 * piece;
          const uint4 loaded = load_inputs(address, batch_row < batch && index < matrix.chunks_per_row);
          const unsigned x_pairs[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
          multiply_tile(sums[tile], upper_pairs, lower_pairs, x_pairs);
          multiply_tile(sums[tile], upper_pairs + 2, lower_pairs + 2, x_pairs + 2);
        }
      }
    }
  }

#pragma unroll
  for (int tile = 0; tile < BATCH_TILES; tile++)
#pragma unroll
    for (int n = 0; n < 4; n++) warp_sums[warp][group + n / 2 * 8][8 * tile + 2 * lane_in_group + n % 2] = sums[tile][n];
  __syncthreads();

  for (int cell = threadIdx.x; cell < tile_outputs * BATCH_ROWS; cell += THREADS) {
    const int row = cell % tile_outputs;
    const int column = cell / tile_outputs;
    const int output = first_output + row;
    if (output >= outputs || first_batch_row + column >= batch) continue;

    auto projection = [&](int tile_row, int matrix_row) {
      float sum = 0;
      for (int source = 0; source < WARPS; source++) sum += warp_sums[source][tile_row][column];
      sum /= INPUT_SCALE;
      if (BITS == 8) sum *= to_float(scales[matrix_row]);
      return bias ? sum + to_float(bias[matrix_row]) : sum;
    };
    const int64 offset = int64(first_batch_row + column) * outputs + output;
    float value = activate(projection(row, output), activation);
    if (gated) value *= projection(row + 8, output + outputs);
    if (residual) value += to_float(residual[offset]);
    out[offset] = to_activation(value);
  }
}
