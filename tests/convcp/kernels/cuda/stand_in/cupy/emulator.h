// Enough of CUDA C++ to run the kernels on one processor core.
//
// Each thread of a block is a fiber that runs until it ends or meets a barrier, a shuffle or a
// ballot. A warp goes as far as it can before the next one starts, so a missing barrier shows.
// Meeting with threads that have ended, or that wait elsewhere, is reported as a fault.

#include <math.h>
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)
#define __syncthreads() emulator::meet(emulator::AT_BARRIER, __LINE__)
#define __shfl_xor_sync(mask, value, distance) emulator::shuffle(mask, value, distance, __LINE__)
#define __ballot_sync(mask, vote) emulator::ballot(mask, vote, __LINE__)

static struct { unsigned x, y; } threadIdx, blockIdx, blockDim, gridDim;

struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
inline float max(float a, float b) { return fmaxf(a, b); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline long long __float2ll_rn(float x) { return llrintf(x); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

// For the two instructions in common.cuh. Not every compiler has a type for halves.
inline unsigned half_bits(float x) {
    unsigned sign = __float_as_uint(x) >> 31 << 15;
    if (!(fabsf(x) < 65520)) return sign | (x == x ? 0x7c00 : 0x7e00);
    int exponent = max(x ? ilogbf(x) : -14, -14);
    return sign | (((exponent + 14) << 10) + lrintf(ldexpf(fabsf(x), 10 - exponent)));
}
inline float half_value(unsigned short bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float x = ldexpf(fraction + (exponent ? 1024 : 0), max(exponent, 1) - 25);
    if (exponent == 31) x = fraction ? NAN : INFINITY;
    return bits >> 15 ? -x : x;
}

// There are none for floats, whose sums would depend on the order of the threads.
inline void atomicAdd(int* at, int x) { *at += x; }
inline void atomicAdd(unsigned long long* at, unsigned long long x) { *at += x; }
inline void atomicOr(unsigned* at, unsigned x) { *at |= x; }
inline void atomicMax(unsigned* at, unsigned x) { *at = max(*at, x); }

namespace emulator {

enum State { READY, IN_WARP, AT_BARRIER, ENDED };

struct Fiber {
    ucontext_t context;
    jmp_buf jump;
    bool has_started;
    State state;
    int line;
    unsigned long long sent;
};

static Fiber scheduler, fibers[1024];
alignas(16) static char stacks[1024][1 << 15];
static unsigned long long received[32];
static void (*body)(void**);
static void** arguments;
static const char* fault;

// swapcontext makes a system call and _longjmp doesn't, but only the first suits the sanitizer.
__attribute__((noinline)) static void pass(Fiber& from, Fiber& to) {
    from.has_started = true;
#ifdef __SANITIZE_ADDRESS__
    swapcontext(&from.context, &to.context);
#else
    if (_setjmp(from.jump)) return;
    if (to.has_started) _longjmp(to.jump, 1);
    setcontext(&to.context);
#endif
}

static void meet(State state, int line) {
    Fiber& self = fibers[threadIdx.x];
    self.state = state;
    self.line = line;
    pass(self, scheduler);
}

static void work() {
    while (true) {
        body(arguments);
        meet(ENDED, 0);
    }
}

static void resume(unsigned thread) {
    Fiber& fiber = fibers[threadIdx.x = thread];
    if (!fiber.has_started) {
        getcontext(&fiber.context);
        fiber.context.uc_stack = {.ss_sp = stacks[thread], .ss_size = sizeof stacks[thread]};
        makecontext(&fiber.context, work, 0);
    }
    pass(scheduler, fiber);
}

template <class T> void exchange(unsigned mask, T value, int line) {
    if (mask != 0xffffffffu) fault = "only whole warps are emulated";
    memcpy(&fibers[threadIdx.x].sent, &value, sizeof value);
    meet(IN_WARP, line);
}

template <class T> T shuffle(unsigned mask, T value, int distance, int line) {
    exchange(mask, value, line);
    memcpy(&value, &received[(threadIdx.x % 32) ^ distance], sizeof value);
    return value;
}

inline unsigned ballot(unsigned mask, bool vote, int line) {
    exchange(mask, (unsigned long long)vote, line);
    unsigned votes = 0;
    for (int lane = 0; lane < 32; ++lane) votes |= received[lane] << lane;
    return votes;
}

static bool are_together(const Fiber* first, unsigned count) {
    for (const Fiber* each = first; each < first + count; ++each) {
        if (each->state != first->state || each->line != first->line) return false;
    }
    return true;
}

static unsigned nth(unsigned i, unsigned count, bool backwards) {
    return backwards ? count - 1 - i : i;
}

static void run_warp(unsigned first, bool backwards) {
    while (true) {
        for (unsigned lane = 0; lane < 32; ++lane) resume(first + nth(lane, 32, backwards));
        if (!are_together(fibers + first, 32)) fault = "the threads of a warp wait at different places";
        if (fault || fibers[first].state != IN_WARP) return;
        for (unsigned lane = 0; lane < 32; ++lane) received[lane] = fibers[first + lane].sent;
    }
}

static void run_block(bool backwards) {
    unsigned warps = blockDim.x / 32;
    do {
        for (unsigned i = 0; i < warps && !fault; ++i) run_warp(32 * nth(i, warps, backwards), backwards);
        if (!fault && !are_together(fibers, blockDim.x)) fault = "not all threads reach a barrier";
    } while (!fault && fibers[0].state != ENDED);
}

// As the driver does, this gets a pointer to each argument's bytes.
template <class... Types, size_t... I>
void call(void (*kernel)(Types...), void** pointers, std::index_sequence<I...>) {
    kernel(*(Types*)pointers[I]...);
}

template <class... Types> void call(void (*kernel)(Types...), void** pointers) {
    call(kernel, pointers, std::index_sequence_for<Types...>());
}

static const char* launch(void (*kernel)(void**), void** pointers, unsigned columns, unsigned rows,
                          unsigned threads, bool backwards) {
    body = kernel, arguments = pointers, fault = nullptr;
    gridDim = {columns, rows}, blockDim = {threads, 1};
    for (unsigned i = 0; i < columns * rows && !fault; ++i) {
        unsigned block = nth(i, columns * rows, backwards);
        blockIdx = {block % columns, block / columns};
        run_block(backwards);
    }
    if (fault) for (Fiber& fiber : fibers) fiber.has_started = false;
    return fault;
}

}  // namespace emulator

#define EMULATE(kernel)                                                                         \
    extern "C" const char* launch_##kernel(void** pointers, unsigned columns, unsigned rows,    \
                                           unsigned threads, bool backwards) {                  \
        auto body = [](void** pointers) { emulator::call(kernel, pointers); };                  \
        return emulator::launch(body, pointers, columns, rows, threads, backwards);             \
    }
