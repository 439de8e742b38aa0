// Walking memory a span of lanes at a time.
#pragma once

#include "backend/backend.cuh"

namespace GEOSKEL_KERNELS {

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

__device__ inline bool any(Mask mask) { return ballot(mask) != 0; }
__device__ inline int count(Mask mask) { return count_bits(ballot(mask)); }
__device__ inline Reals ones_where(Mask mask) { return mask ? reals(1) : reals(0); }
__device__ inline Real first_lane(Reals value) { return lane_value(value, 0); }

template <int kCount, class Body>
__device__ inline void unrolled(Body body) {
  GEOSKEL_UNROLL
  for (int i = 0; i < kCount; ++i) body(i);
}

// An array in registers.
template <class T, int kCount>
struct Several {
  T values[kCount];

  __device__ T& operator[](int i) { return values[i]; }
  __device__ const T& operator[](int i) const { return values[i]; }
};

template <int kCount, class Make>
__device__ inline auto several(Make make) {
  Several<decltype(make(0)), kCount> result;
  unrolled<kCount>([&](int i) { result[i] = make(i); });
  return result;
}

// How many spans to load before using the first. A warp stalls on each wait, where a processor runs on by itself.
template <int kOnGpu>
constexpr int kInFlight = kIsGpu && kIsTuned ? kOnGpu : 1;

template <class Body>
__device__ inline void each_span(int first, int end, Member member, Body body) {
  GEOSKEL_NO_UNROLL
  for (int i = first + member.rank * kLanes; i < end; i += member.count * kLanes) body(span(i, end));
}

template <class Body>
__device__ inline void each_span(int first, int end, Body body) {
  each_span(first, end, {}, body);
}

// For hot loops. Calls body(at), where at(i) is the ith of kCount spans, some of which may be inactive. The CPU gets a
// copy of the body that need not look for the end.
template <int kCount, class Body>
__device__ inline void each_batch_of_spans(int first, int end, Body body) {
  for (; !kIsGpu && first + kCount * kLanes <= end; first += kCount * kLanes)
    body([=](int i) { return span(first + i * kLanes); });
  GEOSKEL_NO_UNROLL
  for (; first < end; first += kCount * kLanes) body([=](int i) { return span(first + i * kLanes, end); });
}

// For a short body in a hot loop, which gets a copy that need not look for the end.
template <class Body>
__device__ inline void each_span_quickly(int first, int end, Member member, Body body) {
  GEOSKEL_NO_UNROLL
  for (first += member.rank * kLanes; first + kLanes <= end; first += member.count * kLanes) body(span(first));
  if (first < end) body(span(first, end));
}

// The same on the CPU alone, where looking costs a branch at each access.
template <class Body>
__device__ inline void each_span_quickly(int first, int end, Body body) {
  each_batch_of_spans<1>(first, end, [&](auto at) { body(at(0)); });
}

// Calls use(span, fetch(span)), with kInFlight<kOnGpu> fetches under way.
template <int kOnGpu, class Fetch, class Use>
__device__ inline void each_fetched(int first, int end, Fetch fetch, Use use) {
  constexpr int kCount = kInFlight<kOnGpu>;
  GEOSKEL_NO_UNROLL
  for (; first + kCount * kLanes <= end; first += kCount * kLanes) {
    const auto fetched = several<kCount>([&](int i) { return fetch(span(first + i * kLanes)); });
    unrolled<kCount>([&](int i) { use(span(first + i * kLanes), fetched[i]); });
  }
  each_span(first, end, [&](Span at) { use(at, fetch(at)); });
}

// Flat passes cut a map into runs: short enough to keep float32 sums accurate and a GPU full.
constexpr int kRun = kIsGpu ? 16 * kLanes : 64 * kLanes;

__host__ __device__ inline int count_runs(int size) { return ceil_div(size, kRun); }
__device__ inline int end_of_run(int run, int size) { return min((run + 1) * kRun, size); }

template <class Body>
__device__ inline void each_span_of_run(int run, int size, Body body) {
  each_span_quickly(run * kRun, end_of_run(run, size), body);
}

}  // namespace GEOSKEL_KERNELS
