// A linear read-out on sparse rows of features. W is (feature, class).
//
// Row r has the ascending `columns` from begins[r] up to ends[r]. `values` is null where all are
// 1. `chosen` names the rows of the batch, or is null for the first rows in order.

constexpr int GROUP = 16;    // classes that a block scores
constexpr int SLICES = 16;   // of a row, summed apart and then in order
constexpr int SEGMENT = 32;  // features whose weights for one class belong to one thread

// A block of SLICES * GROUP threads per sample (x) and group of classes (y).
extern "C" __global__ void score_rows(const long long* __restrict__ begins,
                                      const long long* __restrict__ ends,
                                      const int* __restrict__ columns,
                                      const float* __restrict__ values,
                                      const int* __restrict__ chosen, const float* __restrict__ W,
                                      const float* __restrict__ b, int classes,
                                      float* __restrict__ scores) {
    __shared__ float parts[SLICES][GROUP];
    long long sample = blockIdx.x, row = chosen ? chosen[sample] : sample;
    int slice = threadIdx.x / GROUP, member = threadIdx.x % GROUP;
    int label = blockIdx.y * GROUP + member;

    float sum = 0.0f;
    if (label < classes) {
        for (long long i = begins[row] + slice; i < ends[row]; i += SLICES) {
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

// SGD, touching only the features that are on. A thread owns one class's weights in one segment
// and takes the samples in order, so it needs no atomics. The first segment's threads own b too.
extern "C" __global__ void descend(const long long* __restrict__ begins,
                                   const long long* __restrict__ ends,
                                   const int* __restrict__ columns,
                                   const float* __restrict__ values,
                                   const int* __restrict__ chosen, int samples,
                                   const float* __restrict__ errors, int features, int classes,
                                   float rate, float* __restrict__ W, float* __restrict__ b) {
    long long first = thread_number() / classes * SEGMENT;
    if (first >= features) return;
    int label = thread_number() % classes;

    float bias_step = 0.0f;
    for (long long sample = 0; sample < samples; ++sample) {
        long long row = chosen ? chosen[sample] : sample, i = begins[row], end = ends[row];
        for (long long above = end; i < above;) {  // bisect for the segment's first column
            long long middle = (i + above) / 2;
            if (columns[middle] < first) {
                i = middle + 1;
            } else {
                above = middle;
            }
        }
        float step = -rate * errors[sample * classes + label];
        for (; i < end && columns[i] < first + SEGMENT; ++i) {
            float& w = W[(long long)columns[i] * classes + label];
            w = fmaf(values ? values[i] : 1.0f, step, w);
        }
        bias_step += step;
    }
    if (first == 0) b[label] += bias_step;
}
