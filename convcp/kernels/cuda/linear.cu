// A linear read-out on sparse rows of features. W is (feature, class).
//
// Row r has distinct `columns` from begins[r] up to ends[r]. `values` is null where all are
// 1. `chosen` names the rows of the batch, or is null for the first rows in order.

constexpr int GROUP = 16;   // classes that a block scores
constexpr int SLICES = 64;  // of a row, summed apart and then in order

// A block of SLICES * GROUP threads per sample (x) and group of classes (y). `spread`, if not null,
// is zeros beforehand, and gets the batch as (sample, feature).
extern "C" __global__ void __launch_bounds__(1024)
score_rows(const long long* __restrict__ begins, const long long* __restrict__ ends,
           const int* __restrict__ columns, const float* __restrict__ values,
           const int* __restrict__ chosen, const float* __restrict__ W, const float* __restrict__ b,
           int features, int classes, float* __restrict__ scores, float* __restrict__ spread) {
    __shared__ float parts[SLICES][GROUP];
    long long sample = blockIdx.x, row = chosen ? chosen[sample] : sample;
    int slice = threadIdx.x / GROUP, member = threadIdx.x % GROUP;
    int label = blockIdx.y * GROUP + member;

    long long begin = begins[row], end = ends[row];
    if (spread && blockIdx.y == 0) {
        for (long long i = begin + threadIdx.x; i < end; i += blockDim.x) {
            spread[sample * features + columns[i]] = values ? values[i] : 1.0f;
        }
    }

    float sum = 0.0f;
    if (label < classes) {
#pragma unroll 4
        for (long long i = begin + slice; i < end; i += SLICES) {
            sum = fmaf(values ? values[i] : 1.0f, W[(long long)columns[i] * classes + label], sum);
        }
    }
    parts[slice][member] = sum;
    __syncthreads();
    if (slice == 0 && label < classes) {
        for (int other = 1; other < SLICES; ++other) sum += parts[other][member];
        scores[sample * classes + label] = sum + b[label];
    }
}

// A warp per sample replaces its scores by the gradient of the batch's mean loss: softmax
// cross-entropy, or the squared error against one-hot targets.
extern "C" __global__ void __launch_bounds__(WARP)
loss_gradient(float* __restrict__ scores, const int* __restrict__ labels, int classes, bool mse) {
    scores += (long long)blockIdx.x * classes;
    int right = labels[blockIdx.x];
    float samples = gridDim.x;
    if (mse) {
        for (int label = threadIdx.x; label < classes; label += WARP) {
            scores[label] = 2.0f * (scores[label] - (label == right)) / (samples * classes);
        }
        return;
    }

    float top = minus_infinity(), total = 0.0f;
    for (int label = threadIdx.x; label < classes; label += WARP) top = fmaxf(top, scores[label]);
    top = lanes_max(top, WARP);
    for (int label = threadIdx.x; label < classes; label += WARP) {
        total += expf(scores[label] - top);
    }
    total = warp_sum(total);
    for (int label = threadIdx.x; label < classes; label += WARP) {
        scores[label] = (expf(scores[label] - top) / total - (label == right)) / samples;
    }
}

// SGD. A thread owns one weight and takes the samples in order, so it needs no atomics. Those past
// the last feature own b.
extern "C" __global__ void descend(const float* __restrict__ spread, int samples,
                                   const float* __restrict__ errors, int features, int classes,
                                   float rate, float* __restrict__ W, float* __restrict__ b) {
    long long feature = thread_number() / classes;
    if (feature > features) return;
    int label = thread_number() % classes;
    bool is_bias = feature == features;

    float gradient = 0.0f;
#pragma unroll 8
    for (long long sample = 0; sample < samples; ++sample) {
        float x = is_bias ? 1.0f : spread[sample * features + feature];
        gradient = fmaf(x, errors[sample * classes + label], gradient);
    }
    float& weight = is_bias ? b[label] : W[thread_number()];
    if (gradient != 0.0f) weight = fmaf(-rate, gradient, weight);
}
