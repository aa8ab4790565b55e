// The activations that need more than a maximum, fused with max-pooling. `responses` is
// (position, padded filter).

// How many filters of the tile that begins at `first` pass is_ahead(response, filter).
template <class Test>
__device__ int count_in_tile(const float* __restrict__ u, int first, Test is_ahead) {
    int count = 0;
#pragma unroll
    for (int offset = 0; offset < TILE; offset += 4) {
        int other = first + offset;
        float4 r = *(const float4*)(u + other);
        count += is_ahead(r.x, other) + is_ahead(r.y, other + 1) + is_ahead(r.z, other + 2) +
                 is_ahead(r.w, other + 3);
    }
    return count;
}

// Winners-share-all with k > 1, a thread per response. The top k get ranks 1 ... k, divided by
// `length`. Of tied filters the higher ranks higher. `pooled` is zeros beforehand.
extern "C" __global__ void share_ranks(const float* __restrict__ responses, Geometry g,
                                       int positions, int filters, int tiles, int k, float length,
                                       float* pooled, Pooling pooling) {
    long long position = thread_number() / filters;
    if (position >= positions) return;
    int filter = thread_number() % filters;
    const float* u = responses + position * tiles * TILE;

    float own = u[filter];
    int ahead = 0;
    for (int first = 0; first < filters && ahead < k; first += TILE) {
        if (first + TILE <= filter) {
            ahead += count_in_tile(u, first, [&](float rival, int) { return rival > own; });
        } else if (first > filter && first + TILE <= filters) {
            ahead += count_in_tile(u, first, [&](float rival, int) { return rival >= own; });
        } else {
            ahead += count_in_tile(u, first, [&](float rival, int other) {
                return (other < filters) & ((rival > own) | ((rival == own) & (other > filter)));
            });
        }
    }
    if (ahead >= k) return;

    // The bits of floats that aren't negative order as the floats do.
    unsigned share = __float_as_uint((k - ahead) / length);
    for_each_window(place_of(position, g), filter, pooling,
                    [&](long long i) { atomicMax((unsigned*)pooled + i, share); });
}

// A thread per pooled value of one branch. `divisor` is one number, or null; 0 counts as 1.
extern "C" __global__ void pool_responses(const float* __restrict__ responses, Geometry g,
                                          int pictures, int filters, int tiles,
                                          const float* __restrict__ divisor,
                                          float* __restrict__ pooled, Pooling p) {
    long long cell = thread_number() / filters, picture = cell / (p.height * p.width);
    if (picture >= pictures) return;
    int filter = thread_number() % filters;
    int top = cell / p.width % p.height * p.stride_y, left = cell % p.width * p.stride_x;

    float best = minus_infinity();
    for (int y = top; y < min(top + p.size_y, g.out_height); ++y) {
        for (int x = left; x < min(left + p.size_x, g.out_width); ++x) {
            long long position = (picture * g.out_height + y) * g.out_width + x;
            best = fmaxf(best, responses[position * tiles * TILE + filter]);
        }
    }
    if (divisor && *divisor != 0.0f) best /= *divisor;
    pooled[cell * p.channels + p.first_channel + filter] = best;
}
