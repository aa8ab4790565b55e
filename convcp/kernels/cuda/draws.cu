// NumPy's PCG64, so that a seed gives the same noise on any device.

struct Wide {
    unsigned long long high, low;
};

// a * b + c, modulo 2¹²⁸.
__device__ inline Wide multiply_add(Wide a, Wide b, Wide c) {
    unsigned long long low = a.low * b.low + c.low;
    unsigned long long high = __umul64hi(a.low, b.low) + a.low * b.high + a.high * b.low + c.high;
    return {high + (low < c.low), low};
}

// Any number of the generator's steps is one such map of its state.
struct Leap {
    Wide factor, addend;

    __device__ Wide from(Wide state) const { return multiply_add(state, factor, addend); }
    __device__ Leap twice() const { return {multiply_add(factor, factor, {0, 0}), from(addend)}; }
};

// Each step gives a pair of floats in [0, 1). The threads, 2 ** `doublings` of them, take turns.
extern "C" __global__ void draw_uniform(unsigned long long state_high, unsigned long long state_low,
                                        unsigned long long addend_high,
                                        unsigned long long addend_low, int doublings,
                                        long long pairs, float* __restrict__ out) {
    Leap leap = {{0x2360ed051fc65da4ull, 0x4385df649fccf645ull}, {addend_high, addend_low}};
    Wide state = leap.from({state_high, state_low});
    for (int bit = 0; bit < doublings; ++bit, leap = leap.twice()) {
        if (thread_number() >> bit & 1) state = leap.from(state);
    }
    for (long long i = thread_number(); i < pairs; i += 1ll << doublings) {
        unsigned long long mixed = state.high ^ state.low;
        int turn = state.high >> 58;
        mixed = mixed >> turn | mixed << (-turn & 63);
        out[2 * i] = ((unsigned)mixed >> 8) * 0x1p-24f;
        out[2 * i + 1] = (unsigned)(mixed >> 40) * 0x1p-24f;
        state = leap.from(state);
    }
}
