// Attention for one new position of each batch row: QK-norm, rotary, the write to the KV cache, and the softmax.
//
// The grid is (splits, KV heads, batch). A block takes a share of one row's positions for the GROUP query heads of one
// KV head, and the block that finishes last joins the shares. The work follows the row's length, not the cache's.

constexpr int THREADS = 128;
constexpr int TEAMS = THREADS / TEAM_LANES;  // a team reads one position, eight numbers to a lane
constexpr int POSITIONS_AHEAD = 4;
constexpr int MIN_SPLIT_POSITIONS = 32;
constexpr int SHARE_SIZE = HEAD_SIZE + 2;  // a split's weighted values, then its highest score and its total weight
constexpr int KEY = GROUP, VALUE = GROUP + 1;  // their rows in `heads`, after the queries
constexpr float NO_SCORE = -1e30f;

#if INT8_GROUP
typedef signed char Stored;
#else
typedef Activation Stored;
#endif

// The keys or the values of one KV head of one row.
struct Store {
  Stored* numbers;
  Activation* scales;  // one for every INT8_GROUP numbers

  DEVICE void write(int position, int dimension, const float* head) const {
    const int offset = position * HEAD_SIZE + dimension;
#if INT8_GROUP
    float peak = 0;
    for (int n = 0; n < INT8_GROUP; n++) peak = fmaxf(peak, fabsf(head[dimension / INT8_GROUP * INT8_GROUP + n]));
    const Activation scale = to_activation(fmaxf(peak / 127, 1e-20f));
    numbers[offset] = fminf(fmaxf(rintf(head[dimension] / to_float(scale)), -127), 127);
    if (dimension % INT8_GROUP == 0) scales[offset / INT8_GROUP] = scale;
#else
    numbers[offset] = to_activation(head[dimension]);
#endif
  }

  DEVICE Eight<float> read(int position, int dimension) const {
    const int offset = position * HEAD_SIZE + dimension;
    const Eight<Stored> stored = load_eight(numbers + offset);
    Eight<float> widened;
    for (int n = 0; n < 8; n++) widened.at[n] = to_float(stored.at[n]);
#if INT8_GROUP
    for (float& number : widened.at) number *= to_float(scales[offset / INT8_GROUP]);
#endif
    return widened;
  }
};

DEVICE Store head_store(Stored* numbers, Activation* scales, int64 first_number) {
#if INT8_GROUP
  scales += first_number / INT8_GROUP;
#endif
  return {numbers + first_number, scales};
}

// A softmax over some of the positions, for one dimension of one head. Two of them join into one.
struct Share {
  float weighted, highest, total;

  DEVICE void join(const Share& other) {
    const float new_highest = fmaxf(highest, other.highest);
    const float own_factor = __expf(highest - new_highest);
    const float other_factor = __expf(other.highest - new_highest);
    weighted = weighted * own_factor + other.weighted * other_factor;
    total = total * own_factor + other.total * other_factor;
    highest = new_highest;
  }
};

// Fills `heads` with this KV head's queries and key, normed and turned, and with its value.
DEVICE void prepare_heads(float (*heads)[HEAD_SIZE], const Activation* qkv, const Activation* gain,
                          const float* frequencies, int position, float eps) {
  __shared__ float unturned[GROUP + 2][HEAD_SIZE];
  __shared__ float norm_scales[GROUP + 1];
  const int kv_heads = gridDim.y;
  auto offset_in_qkv = [&](int head, int dimension) {
    const int index = head < KEY ? blockIdx.y * GROUP + head : head * kv_heads + blockIdx.y;
    return index * HEAD_SIZE + dimension;
  };

#pragma unroll
  for (int cell = threadIdx.x; cell < (GROUP + 2) * HEAD_SIZE; cell += THREADS)
    unturned[cell / HEAD_SIZE][cell % HEAD_SIZE] = to_float(qkv[offset_in_qkv(cell / HEAD_SIZE, cell % HEAD_SIZE)]);
  __syncthreads();

  for (int head = threadIdx.x / WARP; gain && head <= KEY; head += THREADS / WARP) {
    float squares = 0;
    for (int n = threadIdx.x % WARP; n < HEAD_SIZE; n += WARP) squares += unturned[head][n] * unturned[head][n];
    squares = sum_over_lanes<WARP>(squares);
    if (threadIdx.x % WARP == 0) norm_scales[head] = rsqrtf(squares / HEAD_SIZE + eps);
  }
  __syncthreads();

  auto normed = [&](int head, int dimension) {
    const float number = unturned[head][dimension];
    return gain ? number * norm_scales[head] * to_float(gain[offset_in_qkv(head, dimension)]) : number;
  };
  for (int dimension = threadIdx.x; dimension < HEAD_SIZE; dimension += THREADS) {
    const int partner = INTERLEAVED ? dimension ^ 1 : (dimension + HEAD_SIZE / 2) % HEAD_SIZE;
    float sine = 0, cosine = 1;
    if (frequencies) sincosf(position * frequencies[dimension], &sine, &cosine);
#pragma unroll
    for (int head = 0; head <= KEY; head++)
      heads[head][dimension] = normed(head, dimension) * cosine + normed(head, partner) * sine;
    heads[VALUE][dimension] = unturned[VALUE][dimension];
  }
  __syncthreads();
}

// Each team's softmax over its part of the positions from `start` to `end`, as SHARE_SIZE numbers for each query.
DEVICE void attend_to_range(float (*team_shares)[GROUP][SHARE_SIZE], const float (*heads)[HEAD_SIZE], const Store& keys,
                            const Store& values, int start, int end) {
  const int team = threadIdx.x / TEAM_LANES;
  const int dimension = 8 * (threadIdx.x % TEAM_LANES);
  const bool has_work = dimension < HEAD_SIZE;

  float queries[GROUP][8], weighted[GROUP][8] = {}, highest[GROUP], total[GROUP] = {};
#pragma unroll
  for (int head = 0; head < GROUP; head++) {
    highest[head] = NO_SCORE;
    for (int n = 0; n < 8; n++) queries[head][n] = has_work ? heads[head][dimension + n] * rsqrtf(HEAD_SIZE) : 0;
  }

  for (int first = start; first < end; first += POSITIONS_AHEAD * TEAMS) {
    Eight<float> key[POSITIONS_AHEAD], value[POSITIONS_AHEAD];
#pragma unroll
    for (int slot = 0; slot < POSITIONS_AHEAD; slot++) {
      // Lanes without work read a valid place, so that no branch keeps the loads from overlapping.
      const int position = min(first + slot * TEAMS + team, end - 1);
      key[slot] = keys.read(position, has_work ? dimension : 0);
      value[slot] = values.read(position, has_work ? dimension : 0);
    }
#pragma unroll
    for (int slot = 0; slot < POSITIONS_AHEAD; slot++)
#pragma unroll
      for (int head = 0; head < GROUP; head++) {
        float score = 0;
        for (int n = 0; n < 8; n++) score += queries[head][n] * key[slot].at[n];
        score = sum_over_lanes<TEAM_LANES>(score);
        const bool exists = first + slot * TEAMS + team < end;
        const float new_highest = exists ? fmaxf(highest[head], score) : highest[head];
        const float decay = __expf(highest[head] - new_highest);
        const float weight = exists ? __expf(score - new_highest) : 0;
        for (int n = 0; n < 8; n++) weighted[head][n] = weighted[head][n] * decay + weight * value[slot].at[n];
        total[head] = total[head] * decay + weight;
        highest[head] = new_highest;
      }
  }

#pragma unroll
  for (int head = 0; head < GROUP; head++) {
    for (int n = 0; has_work && n < 8; n++) team_shares[team][head][dimension + n] = weighted[head][n];
    if (dimension == 0) {
      team_shares[team][head][HEAD_SIZE] = highest[head];
      team_shares[team][head][HEAD_SIZE + 1] = total[head];
    }
  }
  __syncthreads();
}

// Joins up to MAX_COUNT shares, which lie [count][GROUP][SHARE_SIZE]. `volatile` reads what other blocks just wrote.
template <int MAX_COUNT, class Number>
DEVICE Share join_shares(const Number* shares, int count, int head, int dimension) {
  Share loaded[MAX_COUNT];
#pragma unroll
  for (int n = 0; n < MAX_COUNT; n++) {
    const Number* share = shares + (min(n, count - 1) * GROUP + head) * SHARE_SIZE;
    loaded[n] = {share[dimension], share[HEAD_SIZE], share[HEAD_SIZE + 1]};
  }
  Share joined = loaded[0];
#pragma unroll
  for (int n = 1; n < MAX_COUNT; n++)
    if (n < count) joined.join(loaded[n]);
  return joined;
}

KERNEL(THREADS) void attend(const Activation* qkv, const Activation* gain, const float* frequencies,
                            const int64* positions, Stored* key_cache, Activation* key_scales, Stored* value_cache,
                            Activation* value_scales, float* split_shares, int* arrivals, Activation* out,
                            int position_stride, int capacity, float eps) {
  __shared__ float heads[GROUP + 2][HEAD_SIZE];
  __shared__ float team_shares[TEAMS][GROUP][SHARE_SIZE];
  __shared__ bool is_last_to_arrive;

  const int row = blockIdx.z;
  const int position = positions[row * position_stride];
  const int length = position + 1;
  const int split_positions = max(MIN_SPLIT_POSITIONS, (length + int(gridDim.x) - 1) / int(gridDim.x));
  const int splits = (length + split_positions - 1) / split_positions;
  const int start = blockIdx.x * split_positions;
  const int end = min(start + split_positions, length);
  if (start >= length) return;

  prepare_heads(heads, qkv + row * gridDim.y * (GROUP + 2) * HEAD_SIZE, gain, frequencies, position, eps);

  const int64 kv_head = row * gridDim.y + blockIdx.y;
  const Store keys = head_store(key_cache, key_scales, kv_head * capacity * HEAD_SIZE);
  const Store values = head_store(value_cache, value_scales, kv_head * capacity * HEAD_SIZE);
  if (end == length) {
    for (int dimension = threadIdx.x; dimension < HEAD_SIZE; dimension += THREADS) {
      keys.write(position, dimension, heads[KEY]);
      values.write(position, dimension, heads[VALUE]);
    }
    __syncthreads();
  }
  attend_to_range(team_shares, heads, keys, values, start, end);

  out += kv_head * GROUP * HEAD_SIZE;
  split_shares += kv_head * gridDim.x * GROUP * SHARE_SIZE;
  for (int cell = threadIdx.x; cell < GROUP * HEAD_SIZE; cell += THREADS) {
    const int head = cell / HEAD_SIZE;
    const int dimension = cell % HEAD_SIZE;
    const Share share = join_shares<TEAMS>(&team_shares[0][0][0], TEAMS, head, dimension);
    if (splits == 1) {
      out[cell] = to_activation(share.weighted / share.total);
      continue;
    }
    float* stored = split_shares + (blockIdx.x * GROUP + head) * SHARE_SIZE;
    stored[dimension] = share.weighted;
    if (dimension == 0) {
      stored[HEAD_SIZE] = share.highest;
      stored[HEAD_SIZE + 1] = share.total;
    }
  }
  if (splits == 1) return;

  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last_to_arrive = atomicAdd(arrivals + kv_head, 1) == splits - 1;
  __syncthreads();
  if (!is_last_to_arrive) return;

  __threadfence();
  if (threadIdx.x == 0) arrivals[kv_head] = 0;  // for the next layer
  for (int cell = threadIdx.x; cell < GROUP * HEAD_SIZE; cell += THREADS) {
    const volatile float* shares = split_shares;
    const Share share = join_shares<MAX_SPLITS>(shares, splits, cell / HEAD_SIZE, cell % HEAD_SIZE);
    out[cell] = to_activation(share.weighted / share.total);
  }
}
