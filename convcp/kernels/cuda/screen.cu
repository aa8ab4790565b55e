// The winners by way of the tensor cores. A dense product in half precision rules out nearly all
// filters, and only those within its error of the best are computed again in single precision.

constexpr int PACKET = 8;  // halves that a thread writes at once

// Eight floats as halves. Adds their squares to `squares`.
__device__ inline uint4 packet_of(const float* __restrict__ first, float& squares) {
    auto pair = [&](float low, float high) {
        squares = fmaf(low, low, fmaf(high, high, squares));
        return half_bits(low) | half_bits(high) << 16;
    };
    float4 a = ((const float4*)first)[0], b = ((const float4*)first)[1];
    return {pair(a.x, a.y), pair(a.z, a.w), pair(b.x, b.y), pair(b.z, b.w)};
}

// A warp per position writes its patch as a row of halves, and the patch's length. `dense` is
// (picture, row, column, channel), with whole packets of channels.
extern "C" __global__ void unfold_halves(const float* __restrict__ dense, Geometry g, int positions,
                                         unsigned short* __restrict__ patches,
                                         float* __restrict__ lengths) {
    long long position = thread_number() / WARP;
    if (position >= positions) return;
    int lane = threadIdx.x % WARP, run = g.kernel_width * g.channels;
    Place at = place_of(position, g);
    int top = g.top + at.y * g.stride_y, left = g.left + at.x * g.stride_x;
    int begin = (g.crop_x - left) * g.channels, end = (g.width - g.crop_x - left) * g.channels;

    float squares = 0.0f;
    for (int row = 0; row < g.kernel_height; ++row) {
        bool has_row = g.crop_y <= top + row && top + row < g.height - g.crop_y;
        long long line = (long long)at.picture * g.height + top + row;
        long long first = (line * g.width + left) * g.channels;
        uint4* packets = (uint4*)(patches + (position * g.kernel_height + row) * run);
        for (int i = lane * PACKET; i < run; i += WARP * PACKET) {
            bool inside = has_row && begin <= i && i < end;
            packets[i / PACKET] = inside ? packet_of(dense + first + i, squares) : uint4{};
        }
    }
    squares = warp_sum(squares);
    if (lane == 0) lengths[position] = sqrtf(squares);
}

// Each lane asks is_chosen(tile) of its own filter there, and the whole warp visits the chosen.
template <class Test, class Visit>
__device__ void for_each_filter(int tiles, Test is_chosen, Visit visit) {
    for (int tile = 0; tile < tiles; ++tile) {
        for (unsigned bits = __ballot_sync(WHOLE_WARP, is_chosen(tile)); bits; bits &= bits - 1) {
            visit(tile * TILE + __ffs(bits) - 1);
        }
    }
}

// Calls won(filter) in the whole warp for each filter at the maximum of exact(filter) + bias.
// `rough` has all responses, and a difference between two of them errs by at most `doubt`.
template <class Exact, class Won>
__device__ void settle_doubt(const unsigned short* __restrict__ rough,
                             const float* __restrict__ biases, int tiles, float doubt, Exact exact,
                             Won won) {
    int lane = threadIdx.x % WARP;
    auto score = [&](int tile) {
        return half_value(rough[tile * TILE + lane]) + biases[tile * TILE + lane];
    };
    float top = minus_infinity();
#pragma unroll 8
    for (int tile = 0; tile < tiles; ++tile) top = fmaxf(top, score(tile));
    top = lanes_max(top, WARP);
    if (top == minus_infinity()) return;
    float bar = top - doubt - 1e-6f * fabsf(top);  // adding a large bias rounds too
    auto is_candidate = [&](int tile) { return score(tile) >= bar; };

    int count = 0, winner = 0;
    for_each_filter(tiles, is_candidate, [&](int filter) { ++count, winner = filter; });
    float best = minus_infinity();
    if (count > 1) {
        for_each_filter(tiles, is_candidate, [&](int filter) {
            float own = exact(filter) + biases[filter];
            if (own > best) best = own, winner = filter, count = 0;
            count += own == best;
        });
    }
    if (count == 1) return won(winner);
    for_each_filter(tiles, is_candidate, [&](int filter) {
        if (exact(filter) + biases[filter] == best) won(filter);
    });
}

// A warp per position. `rough` is u in half precision, (position, padded filter), and its doubt is
// `margin` times the patch's length. `biases`, `learners` and `pooled` are as in compete.cu.
extern "C" __global__ void choose(const int* __restrict__ starts, const int* __restrict__ entries,
                                  const float* __restrict__ values, Geometry g, int positions,
                                  const float* __restrict__ weights,
                                  const float* __restrict__ biases, int tiles,
                                  const unsigned short* __restrict__ rough,
                                  const float* __restrict__ lengths, float margin,
                                  unsigned* learners, float* pooled, Pooling pooling) {
    long long position = thread_number() / WARP;
    if (position >= positions) return;
    int lane = threadIdx.x % WARP;
    long long taps = g.kernel_height * g.kernel_width * g.channels;
    Place at = place_of(position, g);
    Patch patch(at, g);
    auto exact = [&](int filter) {
        const float* w = weights + filter * taps;
        float u = 0.0f;
        patch.for_each_run(starts, g, [&](long long begin, int count, int shift) {
#pragma unroll 4
            for (int i = lane; i < count; i += WARP) {
                u = fmaf(values ? values[begin + i] : 1.0f, w[entries[begin + i] + shift], u);
            }
        });
        return warp_sum(u);
    };
    rough += position * tiles * TILE;
    float doubt = margin * lengths[position];

    if (learners) {
        learners += position * tiles;
        for (int tile = lane; tile < tiles; tile += WARP) learners[tile] = 0;
        settle_doubt(rough, biases + tiles * TILE, tiles, doubt, exact, [&](int filter) {
            if (filter / TILE % WARP == lane) learners[filter / TILE] |= 1u << filter % TILE;
        });
    }
    if (pooled) {
        settle_doubt(rough, biases, tiles, doubt, exact, [&](int filter) {
            if (lane > 0) return;
            for_each_window(at, filter, pooling, [&](long long i) { pooled[i] = 1.0f; });
        });
    }
}
