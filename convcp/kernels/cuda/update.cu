// Equations 1 and 2 for the winners only: sum their patches, move them, and scale them to unit
// length.
//
// Patches are summed in 64-bit fixed point, because integer sums are the same in any order.

// Weights that never see an input shrink for ever. As on the CPU, they end as zero.
constexpr float NEGLIGIBLE = 1e-18f;

// The most binary places with which `positions` values can't overflow. `largest` holds the bits
// of the largest magnitude, or is null where all values are 1.
__device__ inline int binary_places(const unsigned* largest, int positions) {
    if (!largest) return 0;
    int value_bits = (int)(*largest >> 23) - 126, count_bits = 32 - __clz(positions);
    return 62 - value_bits - count_bits;
}

// A thread per word of `learners`, from booleans (picture, filter, row, column).
extern "C" __global__ void pack_learners(const bool* __restrict__ learns, int filters, int cells,
                                         int positions, int tiles,
                                         unsigned* __restrict__ learners) {
    long long position = thread_number() % positions, tile = thread_number() / positions;
    if (tile >= tiles) return;
    learns += (position / cells * filters + tile * TILE) * cells + position % cells;
    unsigned word = 0;
    for (int bit = 0; bit < min(TILE, filters - (int)tile * TILE); ++bit) {
        word |= (unsigned)learns[(long long)bit * cells] << bit;
    }
    learners[position * tiles + tile] = word;
}

// A team per position adds its patch to each learner's row of `totals`, and counts the win.
extern "C" __global__ void add_patches(const int* __restrict__ starts,
                                       const int* __restrict__ entries,
                                       const float* __restrict__ values,
                                       const unsigned* __restrict__ largest, Geometry g,
                                       int positions, const unsigned* __restrict__ learners,
                                       int tiles, unsigned long long* totals, int* wins) {
    long long position = thread_number() / TEAM;
    if (position >= positions) return;
    int member = threadIdx.x % TEAM, places = binary_places(largest, positions);
    long long taps = g.kernel_height * g.kernel_width * g.channels;
    Patch patch(place_of(position, g), g);

    for (int tile = 0; tile < tiles; ++tile) {
        for (unsigned bits = learners[position * tiles + tile]; bits; bits &= bits - 1) {
            int filter = tile * TILE + __ffs(bits) - 1;
            if (member == 0) atomicAdd(&wins[filter], 1);
            patch.for_each_run(starts, g, [&](long long begin, int count, int shift) {
                for (int i = member; i < count; i += TEAM) {
                    long long x = values ? __float2ll_rn(ldexpf(values[begin + i], places)) : 1;
                    // Unsigned addition wraps, so negative values add up rightly too.
                    atomicAdd(&totals[filter * taps + entries[begin + i] + shift],
                              (unsigned long long)x);
                }
            });
        }
    }
}

// A block per filter turns its totals into floats, and clears them for the next step.
extern "C" __global__ void take_sums(unsigned long long* __restrict__ totals,
                                     const int* __restrict__ wins,
                                     const unsigned* __restrict__ largest, int positions, int taps,
                                     float* __restrict__ sums) {
    long long first = (long long)blockIdx.x * taps;
    bool has_won = wins[blockIdx.x] > 0;
    int places = binary_places(largest, positions);
    // Integers can't carry an infinity or a NaN, and training must not go on as if it met none.
    bool is_finite = !largest || *largest < 0x7f800000u;
    for (int tap = threadIdx.x; tap < taps; tap += blockDim.x) {
        long long total = has_won ? (long long)totals[first + tap] : 0;
        if (total != 0) totals[first + tap] = 0;
        sums[first + tap] = is_finite ? ldexpf((float)total, -places) : __uint_as_float(0x7fc00000u);
    }
}

// A block per filter: W = (W + rate * sums) / its length. The rule rescales every filter at each
// step, but only those marked as `unscaled` would change without winning. The `table` or the
// `halves` follow, and the other is null.
extern "C" __global__ void move_filters(float* __restrict__ weights, float* __restrict__ table,
                                        unsigned short* __restrict__ halves,
                                        const float* __restrict__ sums,
                                        const int* __restrict__ wins, bool* unscaled, int taps,
                                        float rate) {
    long long filter = blockIdx.x;
    if (wins[filter] == 0 && !unscaled[filter]) return;
    weights += filter * taps;
    sums += filter * taps;
    long long column = filter / TILE * taps * TILE + filter % TILE;

    float squares = 0.0f;
    for (int tap = threadIdx.x; tap < taps; tap += blockDim.x) {
        float w = fmaf(rate, sums[tap], weights[tap]);
        squares = fmaf(w, w, squares);
        weights[tap] = w;
    }
    float length = sqrtf(block_sum(squares));
    float scale = length > 0.0f ? 1.0f / length : 1.0f;
    for (int tap = threadIdx.x; tap < taps; tap += blockDim.x) {
        float w = weights[tap] * scale;
        weights[tap] = w = fabsf(w) < NEGLIGIBLE ? 0.0f : w;
        if (table) table[column + (long long)tap * TILE] = w;
        if (halves) halves[filter * taps + tap] = half_bits(w);
    }
    if (threadIdx.x == 0) unscaled[filter] = false;
}

// One block: equation 2, integrated by SGD, where `rate` includes C. Clears the wins.
extern "C" __global__ void update_conscience(float* __restrict__ b, int* __restrict__ wins,
                                             int filters, double rate) {
    long long own = 0;
    for (int filter = threadIdx.x; filter < filters; filter += blockDim.x) own += wins[filter];
    double all = block_sum(own);
    for (int filter = threadIdx.x; filter < filters; filter += blockDim.x) {
        b[filter] += rate * (1.0 / filters - wins[filter] / all);
        wins[filter] = 0;
    }
}
