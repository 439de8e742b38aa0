// Lanes as the threads of a warp. cpu_lanes.h, cpu_memory.h and cpu_math.h say what each name does.
#pragma once

#include <cuda_runtime.h>

#define GEOSKEL_UNROLL _Pragma("unroll")
#define GEOSKEL_NO_UNROLL _Pragma("unroll 1")

namespace GEOSKEL_KERNELS {

constexpr bool kIsGpu = true;
constexpr int kLanes = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;

template <class T>
using Lanes = T;
using Reals = Real;
using Mask = bool;
using Int = int;
using Ints = int;

__device__ inline Reals reals(Real value) { return value; }
__device__ inline Ints ints(Int value) { return value; }
__device__ inline Ints lane_index() { return threadIdx.x % kLanes; }

template <class To, class From>
__device__ inline To convert(From value) {
  return To(value);
}

template <class A, class B>
__host__ __device__ inline auto min(A a, B b) {
  if constexpr (std::is_same_v<decltype(a + b), float>)
    return fminf(a, b);
  else
    return a < b ? a : b;
}

template <class A, class B>
__host__ __device__ inline auto max(A a, B b) {
  if constexpr (std::is_same_v<decltype(a + b), float>)
    return fmaxf(a, b);
  else
    return a > b ? a : b;
}

// ---- Across lanes

__device__ inline uint32_t ballot(Mask mask) { return __ballot_sync(kWholeWarp, mask); }
__device__ inline int count_bits(uint32_t bits) { return __popc(bits); }
__device__ inline int lowest_bit(uint32_t bits) { return __ffs(bits) - 1; }

template <class V>
__device__ inline V lane_value(V value, int lane) {
  return __shfl_sync(kWholeWarp, value, lane);
}

// A butterfly: `combine` commutes, so every lane ends with the same bits.
template <class V, class Combine>
__device__ inline V reduce(V value, Combine combine) {
  for (int step = kLanes / 2; step; step /= 2) value = combine(value, __shfl_xor_sync(kWholeWarp, value, step));
  return value;
}

template <class Body, class... V>
__device__ inline void each_lane(Mask active, Body body, V... values) {
  if (active) body(values...);
}

template <class Body>
__device__ inline void once(Body body) {
  if (lane_index() == 0) body();
}

__device__ inline void sync_lanes() { __syncwarp(); }
__device__ inline void sync_team() { __syncthreads(); }

// ---- Memory

struct Span {
  int element;
  bool is_active;

  __device__ Span(int element, int is_active) : element(element), is_active(is_active) {}
  __device__ Mask active() const { return is_active; }
  __device__ Ints index() const { return element; }
  __device__ Span operator+(int offset) const { return {element + offset, is_active}; }
};
using Scattered = Span;

__device__ inline Span span(int first, int end) { return {first + lane_index(), first + lane_index() < end}; }
__device__ inline Span span(int first) { return {first + lane_index(), true}; }

template <int kColumns>
__device__ inline Span window_span(int origin, int pitch, int rows, int columns, int cell) {
  int row = (cell + lane_index()) / kColumns, column = (cell + lane_index()) % kColumns;
  return {origin + row * pitch + column, row < rows && column < columns};
}

template <class T>
__device__ inline T load_raw(const T* base, Span at) {
  return at.is_active ? base[at.element] : T(0);
}

template <class T>
__device__ inline void store_raw(T* base, Span at, T value) {
  if (at.is_active) base[at.element] = value;
}

__device__ inline Reals load_strided(const Real* base, Span at, int stride) {
  return at.is_active ? base[at.element * stride] : 0;
}

template <class T>
__device__ inline void store_strided(T* base, Span at, int stride, T value) {
  if (at.is_active) base[at.element * stride] = value;
}

__device__ inline void prefetch(const void*, Span, int) {}  // other warps hide the wait

__device__ inline void store_packed(Real* to, Mask chosen, Reals value) {
  int rank = count_bits(ballot(chosen) & ((1u << lane_index()) - 1));
  if (chosen) to[rank] = value;
}

template <int kCount>
__device__ inline void load_shared(Real (&to)[kCount], const Real* from) {
  const Real* aligned = static_cast<const Real*>(__builtin_assume_aligned(from, 16));
  for (int i = 0; i < kCount; ++i) to[i] = aligned[i];
}

__device__ inline void atomic_add(int* at, int value) { atomicAdd(at, value); }
__device__ inline void atomic_add(int64_t* at, int64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(at), static_cast<unsigned long long>(value));
}
__device__ inline int atomic_or(int* at, int value) { return atomicOr(at, value); }

__device__ inline void atomic_max(int* at, int value) { atomicMax(at, value); }
__device__ inline void atomic_store(int* at, int value) { atomicExch(at, value); }

// ---- Elementary functions

__host__ __device__ inline Real abs(Real x) { return std::abs(x); }
__host__ __device__ inline Real sqrt(Real x) { return std::sqrt(x); }
__host__ __device__ inline Real log(Real x) { return std::log(x); }
__device__ inline Real floor(Real x) { return std::floor(x); }
__device__ inline Real exp(Real x) { return std::exp(x); }
__device__ inline Ints highest_bit(Ints x) { return 31 - __clz(x); }

__device__ inline double quick_sqrt(double x) { return std::sqrt(x); }
__device__ inline double quick_divide(double a, double b) { return a / b; }
__device__ inline float quick_sqrt(float x) { return x * rsqrtf(fmaxf(x, 1e-36f)); }
__device__ inline float quick_divide(float a, float b) { return __fdividef(a, b); }

}  // namespace GEOSKEL_KERNELS
