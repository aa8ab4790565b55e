// How the kernels lay out their data, and what they share. This goes in front of each .cu file.
//
// Weights      (filter, tap), where a tap is (kernel row, kernel column, channel) flattened.
// Table        The weights again, as (tile, tap, filter in the tile), padded with zeros. An input
//              adds one row of a tile, which is one 128-byte cache line.
// Halves       The weights in half precision, with zeros for the filters that pad the last tile.
// Sparse maps  A line is one row of one picture. `entries` lists the flat (column, channel)
//              indices of a line that are not zero, in order, and `starts` says where each column
//              begins in that list. So each kernel row of a patch is one run of entries. `values`
//              goes with `entries`, and is null where all are 1.
// Learners     (position, tile), a bit per filter. A position is (picture, row, column) flattened.
//              A tie simply sets several bits.
//
// No result depends on the order in which threads run: every atomic operation is on integers.

constexpr int WARP = 32;
constexpr int TILE = 32;  // filters
constexpr int TEAM = 8;   // threads that share a position, with four filters of a tile each
constexpr unsigned WHOLE_WARP = 0xffffffffu;

// One layer's convolution. The patch of output (0, 0) begins at input (top, left).
struct Geometry {
    int height, width, channels;
    int out_height, out_width;
    int kernel_height, kernel_width;
    int stride_y, stride_x;
    int top, left;
    int crop_y, crop_x;
};

// A stage's pooled output, (picture, row, column, channel), and one branch's place in it.
struct Pooling {
    int size_y, size_x;
    int stride_y, stride_x;
    int height, width, channels;
    int first_channel;
};

__device__ inline long long thread_number() {
    return (long long)blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ inline float minus_infinity() { return __uint_as_float(0xff800000u); }

// CUDA's header for half precision is not among those that its run-time compiler brings.
#ifdef __CUDA_ARCH__
__device__ inline unsigned half_bits(float x) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

__device__ inline float half_value(unsigned short bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}
#endif

struct Place {
    int picture, y, x;
};

__device__ inline Place place_of(int position, const Geometry& g) {
    int line = position / g.out_width;
    return {line / g.out_height, line % g.out_height, position % g.out_width};
}

// The part of one position's patch that lies inside the cropped input.
struct Patch {
    int rows, first_line, first_column, last_column, first_shift;

    __device__ Patch(const Place& at, const Geometry& g) {
        int top = g.top + at.y * g.stride_y, left = g.left + at.x * g.stride_x;
        int first_row = max(top, g.crop_y);
        first_column = max(left, g.crop_x);
        last_column = min(left + g.kernel_width, g.width - g.crop_x);
        rows = min(top + g.kernel_height, g.height - g.crop_y) - first_row;
        if (first_column >= last_column) rows = 0;
        first_line = at.picture * g.height + first_row;
        first_shift = ((first_row - top) * g.kernel_width - left) * g.channels;
    }

    // Calls visit(begin, count, shift) for each kernel row. An entry plus `shift` is its tap.
    template <class Visit>
    __device__ void for_each_run(const int* __restrict__ starts, const Geometry& g,
                                 Visit visit) const {
        for (int row = 0; row < rows; ++row) {
            long long line = first_line + row;
            const int* columns = starts + line * (g.width + 1);
            int begin = columns[first_column], end = columns[last_column];
            visit(line * g.width * g.channels + begin, end - begin,
                  first_shift + row * g.kernel_width * g.channels);
        }
    }
};

// Calls visit(index) for each pooled value whose window holds this filter's output at `at`.
template <class Visit>
__device__ void for_each_window(const Place& at, int filter, const Pooling& p, Visit visit) {
    int first_y = max(at.y - p.size_y + p.stride_y, 0) / p.stride_y;
    int first_x = max(at.x - p.size_x + p.stride_x, 0) / p.stride_x;
    int last_y = min(at.y / p.stride_y, p.height - 1);
    int last_x = min(at.x / p.stride_x, p.width - 1);
    for (int y = first_y; y <= last_y; ++y) {
        for (int x = first_x; x <= last_x; ++x) {
            long long cell = ((long long)at.picture * p.height + y) * p.width + x;
            visit(cell * p.channels + p.first_channel + filter);
        }
    }
}

// The maximum over each aligned group of `lanes` threads. The whole warp must call it.
template <class T>
__device__ T lanes_max(T value, int lanes) {
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
        value = max(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    }
    return value;
}

template <class T>
__device__ T warp_sum(T value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    }
    return value;
}

// Every thread of the block must call it, and at most once in a kernel.
template <class T>
__device__ T block_sum(T value) {
    __shared__ T by_warp[WARP];
    value = warp_sum(value);
    if (threadIdx.x % WARP == 0) by_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    T total = 0;
    for (unsigned warp = 0; warp < blockDim.x / WARP; ++warp) total += by_warp[warp];
    return total;
}
