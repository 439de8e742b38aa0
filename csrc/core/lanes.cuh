// Conveniences over the back end's vocabulary.
#pragma once

#include "backend/backend.cuh"

namespace GEOSKEL_KERNELS {

template <class Kernel>
void launch(const Device& device, int64_t maps, int tasks_per_map, const Kernel& kernel) {
  launch(device, maps, tasks_per_map, 0, kernel);
}

// For a launch too slight to be worth waking other CPU threads.
inline Device alone(Device device) {
  device.threads = 1;
  return device;
}

template <class To = Real, class T, class At>
__device__ inline Lanes<To> load(const T* base, const At& at) {
  return convert<To>(load_raw(base, at));
}

template <class T, class At, class V>
__device__ inline void store(T* base, const At& at, V value) {
  store_raw(base, at, convert<T>(value));
}

template <class T>
__device__ inline void store_once(T* at, T value) {
  once([&] { *at = value; });
}

template <class Body>
__device__ inline void each_span(int first, int end, Body body) {
  GEOSKEL_NO_UNROLL
  for (int i = first; i < end; i += kLanes) body(span(i, end));
}

// The same, for a short body in a hot loop: the CPU gets a copy of it that need not look for the end.
template <class Body>
__device__ inline void each_span_quickly(int first, int end, Body body) {
  for (; !kIsGpu && first + kLanes <= end; first += kLanes) body(span(first));
  each_span(first, end, body);
}

__device__ inline bool any(Mask mask) { return ballot(mask) != 0; }
__device__ inline int count(Mask mask) { return count_bits(ballot(mask)); }
__device__ inline Reals ones_where(Mask mask) { return mask ? reals(1) : reals(0); }
__device__ inline Real first_lane(Reals value) { return lane_value(value, 0); }

template <class V>
__device__ inline V squared(V x) {
  return x * x;
}

// Folds, as types so that host code can hand them to a kernel.
struct Add {
  template <class V>
  __device__ V operator()(V a, V b) const {
    return a + b;
  }
};

struct Larger {
  template <class V>
  __device__ V operator()(V a, V b) const {
    return max(a, b);
  }
};

template <class V>
__device__ inline auto lane_sum(V value) {
  return reduce(value, Add());
}

template <class V>
__device__ inline auto lane_min(V value) {
  return reduce(value, [](auto a, auto b) { return min(a, b); });
}

template <class V>
__device__ inline auto lane_max(V value) {
  return reduce(value, Larger());
}

// Divides whole numbers below 2^21, rounding down. Processors cannot divide lanes of integers.
struct Divisor {
  Real value, inverse;

  __device__ explicit Divisor(int divisor) : value(Real(divisor)), inverse(1 / value) {}
  __device__ Reals quotient(Reals x) const { return floor(x * inverse + inverse / 2); }
};

__device__ inline int quotient(int x, int divisor) { return x / divisor; }
template <class V>
__device__ inline V quotient(V x, int divisor) {
  return convert<Int>(Divisor(divisor).quotient(convert<Real>(x)));
}

// Kahan's sum, for when the number of terms grows with the map.
struct CompensatedSum {
  Reals sum{}, excess{};

  __device__ void add(Reals term) {
    Reals corrected = term - excess, next = sum + corrected;
    excess = abs(next) < kInfinity ? (next - sum) - corrected : reals(0);
    sum = next;
  }
  __device__ void scale(Reals factor) { sum *= factor, excess *= factor; }
};

__device__ inline Real sum_of(const Real* values, int size) {
  constexpr int kBatch = 8;  // loads in flight
  CompensatedSum total;
  int first = 0;
  for (; first + kBatch * kLanes <= size; first += kBatch * kLanes) {
    Reals batch{};
    GEOSKEL_UNROLL
    for (int i = 0; i < kBatch; ++i) batch += load(values, span(first + i * kLanes));
    total.add(batch);
  }
  each_span(first, size, [&](Span at) { total.add(load(values, at)); });
  return lane_sum(total.sum);
}

// x^exponent for x >= 0, by multiplication where the exponent allows it.
struct Power {
  Real exponent;
  int whole;  // -1 unless the exponent is a small whole number

  static Power of(double exponent) {
    bool is_whole = exponent >= 0 && exponent <= 64 && exponent == int(exponent);
    return {Real(exponent), is_whole ? int(exponent) : -1};
  }

  __device__ Reals operator()(Reals x) const {
    if (whole == 2) return x * x;
    if (exponent == Real(0.5)) return sqrt(x);
    if (whole < 0) return x >= kTiny ? exp(exponent * log(max(x, kTiny))) : reals(0);
    Reals product = whole & 1 ? x : reals(1);
    for (int bits = whole >> 1; bits; bits >>= 1) {
      x *= x;
      if (bits & 1) product *= x;
    }
    return product;
  }
};

// Flat passes cut a map into runs: short enough to keep float32 sums accurate and a GPU full.
constexpr int kRun = kIsGpu ? 8 * kLanes : 64 * kLanes;

__host__ __device__ inline int count_runs(int size) { return ceil_div(size, kRun); }

template <class Body>
__device__ inline void each_span_of_run(int run, int size, Body body) {
  each_span_quickly(run * kRun, min((run + 1) * kRun, size), body);
}

}  // namespace GEOSKEL_KERNELS
