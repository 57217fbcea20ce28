// A backbone's input: the text vector, plus the embedding of each codebook's code.

KERNEL(128) void embed(const Activation* tables, const int64* codes, const Activation* text, Activation* out,
                       int codebooks, int table_rows, int width) {
  const int row = blockIdx.y;
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= width) return;

  float sum = to_float(text[row * width + column]);
#pragma unroll 8
  for (int codebook = 0; codebook < codebooks; codebook++) {
    const int64 table_row = int64(codebook) * table_rows + codes[row * codebooks + codebook];
    sum += to_float(tables[table_row * width + column]);
  }
  out[row * width + column] = to_activation(sum);
}
