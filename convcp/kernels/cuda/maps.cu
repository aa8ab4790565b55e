// Dense arrays as sparse maps.

// An array seen as (picture, row, column, channel). Strides count elements.
struct View {
    int height, width, channels;
    int picture_stride, row_stride, column_stride, channel_stride;
};

// A block per line. `largest` is raised to the bits of the largest magnitude, which order as the
// magnitudes do. It and `values` are null for an array of zeros and ones.
extern "C" __global__ void __launch_bounds__(1024)
list_nonzero(const float* __restrict__ dense, View v, int* __restrict__ starts,
             int* __restrict__ entries, float* __restrict__ values, unsigned* largest) {
    __shared__ int found_by_warp[WARP];
    long long line = blockIdx.x;
    int length = v.width * v.channels;
    int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, warps = blockDim.x / WARP;
    dense += line / v.height * v.picture_stride + line % v.height * v.row_stride;
    starts += line * (v.width + 1);

    int listed = 0;
    unsigned magnitude = 0;
    for (int first = 0; first < length; first += blockDim.x) {
        int index = first + threadIdx.x, column = index / v.channels, channel = index % v.channels;
        bool inside = index < length;
        float value = inside ? dense[column * v.column_stride + channel * v.channel_stride] : 0.0f;
        bool found = value != 0.0f;
        unsigned finders = __ballot_sync(WHOLE_WARP, found);
        if (lane == 0) found_by_warp[warp] = __popc(finders);
        __syncthreads();

        int slot = listed + __popc(finders & ((1u << lane) - 1));
        for (int other = 0; other < warps; ++other) {
            if (other < warp) slot += found_by_warp[other];
            listed += found_by_warp[other];
        }
        if (inside && channel == 0) starts[column] = slot;
        if (found) {
            entries[line * length + slot] = index;
            if (values) values[line * length + slot] = value;
            magnitude = max(magnitude, __float_as_uint(value) & 0x7fffffffu);
        }
        __syncthreads();
    }

    if (threadIdx.x == 0) starts[v.width] = listed;
    if (largest) {
        magnitude = lanes_max(magnitude, WARP);
        if (lane == 0) atomicMax(largest, magnitude);
    }
}
