// The convolution over sparse maps, fused with both maxima and with the winners' pooling.

// u for four filters. `column` is theirs in the first row of a tile of the table.
__device__ inline float4 respond(const Patch& patch, const Geometry& g,
                                 const int* __restrict__ starts, const int* __restrict__ entries,
                                 const float* __restrict__ values,
                                 const float4* __restrict__ column) {
    float4 u = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
    patch.for_each_run(starts, g, [&](long long begin, int count, int shift) {
        if (values) {
#pragma unroll 4
            for (int i = 0; i < count; ++i) {
                float4 w = column[(entries[begin + i] + shift) * TEAM];
                float x = values[begin + i];
                u = make_float4(fmaf(x, w.x, u.x), fmaf(x, w.y, u.y), fmaf(x, w.z, u.z),
                                fmaf(x, w.w, u.w));
            }
        } else {
#pragma unroll 4
            for (int i = 0; i < count; ++i) {
                float4 w = column[(entries[begin + i] + shift) * TEAM];
                u = make_float4(u.x + w.x, u.y + w.y, u.z + w.z, u.w + w.w);
            }
        }
    });
    return u;
}

__device__ inline unsigned bits_equal_to(float best, float4 s) {
    return (s.x == best) | (s.y == best) << 1 | (s.z == best) << 2 | (s.w == best) << 3;
}

// One thread's best score of u + bias so far, and the tiles in which it was reached.
struct Contest {
    const float4* biases;  // this thread's four in tile 0; minus infinity for padding
    float best;
    int first_tile, last_tile;
    unsigned first_bits;

    __device__ Contest(const float4* biases)
        : biases(biases), best(minus_infinity()), first_tile(0), last_tile(0), first_bits(0) {}

    __device__ float4 scores(float4 u, int tile) const {
        float4 b = biases[tile * TEAM];
        return make_float4(u.x + b.x, u.y + b.y, u.z + b.z, u.w + b.w);
    }

    __device__ void enter(float4 u, int tile) {
        float4 s = scores(u, tile);
        float top = fmaxf(fmaxf(s.x, s.y), fmaxf(s.z, s.w));
        if (top > best) {
            best = top;
            first_tile = tile;
            first_bits = bits_equal_to(top, s);
        }
        if (top == best) last_tile = tile;
    }

    // Calls won(tile, bits) for this thread's filters that have the best score of the team. Ties
    // between tiles are rare, so their responses are computed again instead of being kept. The
    // whole warp must call it.
    template <class Respond, class Won>
    __device__ void settle(bool takes_part, Respond response, Won won) const {
        float team_best = lanes_max(best, TEAM);
        if (!takes_part || best != team_best || best == minus_infinity()) return;
        won(first_tile, first_bits);
        for (int tile = first_tile + 1; tile <= last_tile; ++tile) {
            unsigned bits = bits_equal_to(best, scores(response(tile), tile));
            if (bits) won(tile, bits);
        }
    }
};

// A team per position. `biases` is (2, padded filter): zeros for the activation, then the
// conscience. Each of the three outputs may be null:
//   learners   the filters tied at the maximum of u + b
//   pooled     zeros beforehand; gets 1 in each window of the filters tied at the maximum of u
//   responses  u, as (position, padded filter), for the activations that need more than a maximum
extern "C" __global__ void __launch_bounds__(512, 2)
compete(const int* __restrict__ starts, const int* __restrict__ entries,
        const float* __restrict__ values, Geometry g, int positions,
        const float* __restrict__ table, const float* __restrict__ biases, int tiles,
        unsigned* learners, float* pooled, Pooling pooling, float* __restrict__ responses) {
    // Threads past the end stay for the barriers and the shuffles.
    bool takes_part = thread_number() / TEAM < positions;
    int position = takes_part ? thread_number() / TEAM : 0, member = threadIdx.x % TEAM;
    long long first_word = (long long)position * tiles;
    long long taps = g.kernel_height * g.kernel_width * g.channels;
    Place at = place_of(position, g);
    Patch patch(at, g);
    auto response = [&](int tile) {
        const float4* column = (const float4*)table + tile * taps * TEAM + member;
        return respond(patch, g, starts, entries, values, column);
    };

    Contest activation((const float4*)biases + member);
    Contest learning((const float4*)biases + tiles * TEAM + member);
    for (int tile = 0; tile < tiles; ++tile) {
        if (takes_part) {
            float4 u = response(tile);
            if (pooled) activation.enter(u, tile);
            if (learners) learning.enter(u, tile);
            if (learners && member == 0) learners[first_word + tile] = 0;
            if (responses) ((float4*)responses)[(first_word + tile) * TEAM + member] = u;
        }
        // Neighbours need mostly the same rows, which stay in the L1 cache while the block keeps
        // to one tile. This also puts the clearing of `learners` before the setting of its bits.
        __syncthreads();
    }

    if (learners) {
        learning.settle(takes_part, response, [&](int tile, unsigned bits) {
            atomicOr(&learners[first_word + tile], bits << 4 * member);
        });
    }
    if (pooled) {
        activation.settle(takes_part, response, [&](int tile, unsigned bits) {
            for (; bits; bits &= bits - 1) {
                int filter = tile * TILE + 4 * member + __ffs(bits) - 1;
                for_each_window(at, filter, pooling, [&](long long i) { pooled[i] = 1.0f; });
            }
        });
    }
}
