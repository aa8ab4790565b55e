// Locally connected layers. Activity is (row, column, channel, sample), so a pixel is one run of
// `depth` floats. Patches are (row, column, kernel column, kernel row) of such pixels.

// A block (x) per pixel of a patch, and a thread per four floats of it.
extern "C" __global__ void unfold(const float* __restrict__ x, Geometry g, int depth,
                                  float* __restrict__ patches) {
    int i = blockIdx.x % g.kernel_height, j = blockIdx.x / g.kernel_height % g.kernel_width;
    Place at = place_of(blockIdx.x / (g.kernel_height * g.kernel_width), g);
    int row = g.top + at.y * g.stride_y + i, column = g.left + at.x * g.stride_x + j;
    bool inside = 0 <= row && row < g.height && 0 <= column && column < g.width;
    long long from = ((long long)row * g.width + column) * depth;
    long long to = (long long)blockIdx.x * depth;
    int first = 4 * blockIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
    for (int part = 0; part < 4; ++part) {
        int n = first + part * blockDim.x;
        if (n < depth) patches[to + n] = inside ? x[from + n] : 0.0f;
    }
}

// The transpose. Each pixel has whole blocks, and a thread adds up the patches that hold its float.
extern "C" __global__ void fold(const float* __restrict__ patches, Geometry g, int depth,
                                float* __restrict__ x) {
    int parts = (depth + blockDim.x - 1) / blockDim.x, pixel = blockIdx.x / parts;
    int n = blockIdx.x % parts * blockDim.x + threadIdx.x;
    if (n >= depth) return;
    int row = pixel / g.width - g.top, column = pixel % g.width - g.left;
    int first_y = max(row - g.kernel_height + g.stride_y, 0) / g.stride_y;
    int first_x = max(column - g.kernel_width + g.stride_x, 0) / g.stride_x;
    int last_y = min(row / g.stride_y, g.out_height - 1);
    int last_x = min(column / g.stride_x, g.out_width - 1);
    float sum = 0.0f;
    for (int y = first_y; y <= last_y; ++y) {
        for (int z = first_x; z <= last_x; ++z) {
            long long patch = (long long)y * g.out_width + z;
            int i = row - y * g.stride_y, j = column - z * g.stride_x;
            sum += patches[((patch * g.kernel_width + j) * g.kernel_height + i) * depth + n];
        }
    }
    x[(long long)pixel * depth + n] = sum;
}
