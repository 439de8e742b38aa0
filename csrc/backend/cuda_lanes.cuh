// Lanes as the threads of a warp. cpu_lanes.h, cpu_memory.h and cpu_math.h say what each name does.
#pragma once

#define GEOSKEL_UNROLL _Pragma("unroll")
#define GEOSKEL_NO_UNROLL _Pragma("unroll 1")
#define GEOSKEL_OUT_OF_LINE

namespace GEOSKEL_KERNELS {

constexpr bool kIsGpu = true, kIsTuned = kIsFloat32;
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

template <class V>
__device__ inline V lane_sum(V value) {
  return reduce(value, [](V a, V b) { return a + b; });
}

template <class V>
__device__ inline V lane_min(V value) {
  return reduce(value, [](V a, V b) { return min(a, b); });
}

template <class V>
__device__ inline V lane_max(V value) {
  return reduce(value, [](V a, V b) { return max(a, b); });
}

#if __CUDA_ARCH__ >= 800  // one instruction reduces integers
__device__ inline int lane_sum(int value) { return __reduce_add_sync(kWholeWarp, value); }
__device__ inline int lane_min(int value) { return __reduce_min_sync(kWholeWarp, value); }
__device__ inline int lane_max(int value) { return __reduce_max_sync(kWholeWarp, value); }

// Turns a float's bits into an integer of the same order, and back.
__device__ inline int ordered(int bits) { return bits ^ (bits >> 31 & 0x7fffffff); }
__device__ inline float lane_min(float value) {
  return __int_as_float(ordered(lane_min(ordered(__float_as_int(value)))));
}
__device__ inline float lane_max(float value) {
  return __int_as_float(ordered(lane_max(ordered(__float_as_int(value)))));
}
#endif

template <class Body, class... V>
__device__ inline void each_lane(Mask active, Body body, V... values) {
  if (active) body(values...);
}

template <class Body>
__device__ inline void once(Body body) {
  if (lane_index() == 0) body();
}

__device__ inline void sync_lanes() { __syncwarp(); }
__device__ inline void sync_team(const Task& task) { task.member.count > 1 ? __syncthreads() : __syncwarp(); }

// The fences carry the stores that a barrier ordered before this thread's arrival to whoever arrives last.
__device__ inline bool is_last_to_arrive(int* counter, int total) {
  if (total == 1) return sync_lanes(), true;
  int is_last = 0;
  sync_lanes();
  once([&] {
    __threadfence();
    is_last = atomicAdd(counter, 1) == total - 1;
    if (is_last) __threadfence(), *counter = 0;
  });
  sync_lanes();
  return lane_value(is_last, 0);
}

// ---- Memory

struct Span {
  int element;
  bool is_active;

  __device__ Span(int element, int is_active) : element(element), is_active(is_active) {}
  __device__ Mask active() const { return is_active; }
  __device__ Ints index() const { return element; }
  __device__ Span operator+(int offset) const { return {element + offset, is_active}; }
  __device__ Span whole() const { return {element, true}; }
};
using Scattered = Span;

__device__ inline Span span(int first, int end) { return {first + lane_index(), first + lane_index() < end}; }
__device__ inline Span span(int first) { return {first + lane_index(), true}; }

__device__ inline Span dealt_span(int first, int end, Member member) {
  const int element = first + member.rank + lane_index() * member.count;
  return {element, element < end};
}

__device__ inline Span only(Span at, Mask chosen) { return {at.element, at.is_active && chosen}; }

template <int kColumns>
__device__ inline Span window_span(int origin, int pitch, int rows, int columns, int cell) {
  static_assert(kLanes % kColumns == 0);
  const int row = cell / kColumns + lane_index() / kColumns, column = lane_index() % kColumns;
  return {origin + row * pitch + column, row < rows && column < columns};
}

template <int kColumns, class Body>
__device__ inline void each_span_of_grid(int rows, Body body) {
  GEOSKEL_NO_UNROLL
  for (int first = 0; first < rows * kColumns; first += kLanes) {
    const int row = unsigned(first + lane_index()) / kColumns, column = first + lane_index() - row * kColumns;
    body([=](int pitch) { return Span(row * pitch + column, row < rows); });
  }
}

template <class T>
__device__ inline T load_raw(const T* base, Span at) {
  return at.is_active ? base[at.element] : T(0);
}

template <class T>
__device__ inline void store_raw(T* base, Span at, T value) {
  if (at.is_active) base[at.element] = value;
}

template <class T>
__device__ inline T load_strided(const T* base, Span at, int stride) {
  return at.is_active ? base[at.element * stride] : T(0);
}

template <class T>
__device__ inline void store_strided(T* base, Span at, int stride, T value) {
  if (at.is_active) base[at.element * stride] = value;
}

__device__ inline void prefetch(const void*, Span, int) {}  // other warps hide the wait

template <bool kHasRoom = false>
__device__ inline void store_packed(Real* to, Mask chosen, Reals value) {
  int rank = count_bits(ballot(chosen) & ((1u << lane_index()) - 1));
  if (chosen) to[rank] = value;
}

template <int kMost>
__device__ inline Real* stage(Real* scratch, Real* from, int count) {
  Real values[ceil_div(kMost, kLanes)];
  GEOSKEL_UNROLL
  for (int i = 0; i * kLanes < kMost; ++i) values[i] = load_raw(from, span(i * kLanes, count));
  GEOSKEL_UNROLL
  for (int i = 0; i * kLanes < kMost; ++i) store_raw(scratch, span(i * kLanes, kMost), values[i]);
  return scratch;
}

template <int kCount>
__device__ inline void load_shared(Real (&to)[kCount], const Real* from) {
  if constexpr (kIsFloat32 && kCount % 4 == 0) {
    GEOSKEL_UNROLL
    for (int i = 0; i < kCount; i += 4) {
      const float4 four = *reinterpret_cast<const float4*>(from + i);
      to[i] = four.x, to[i + 1] = four.y, to[i + 2] = four.z, to[i + 3] = four.w;
    }
  } else {
    GEOSKEL_UNROLL
    for (int i = 0; i < kCount; ++i) to[i] = from[i];
  }
}

__device__ inline void atomic_add(int* at, int value) { atomicAdd(at, value); }
__device__ inline void atomic_add(int64_t* at, int64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(at), static_cast<unsigned long long>(value));
}
__device__ inline int atomic_or(int* at, int value) { return atomicOr(at, value); }
__device__ inline void atomic_store(int* at, int value) { atomicExch(at, value); }
__device__ inline int atomic_load(const int* at) {
#ifdef __CUDA_ARCH__
  return *static_cast<const volatile int*>(at);
#else
  return atomicOr(const_cast<int*>(at), 0);  // which the emulator can tell from a race
#endif
}
__device__ inline int atomic_load(const int* base, Scattered at) {
  return at.is_active ? atomic_load(base + at.element) : 0;
}

// ---- Elementary functions

__host__ __device__ inline Real abs(Real x) { return std::abs(x); }
__host__ __device__ inline Real sqrt(Real x) { return std::sqrt(x); }
__host__ __device__ inline Real log(Real x) { return std::log(x); }
__device__ inline Real floor(Real x) { return std::floor(x); }
__device__ inline Real exp(Real x) { return std::exp(x); }
__device__ inline Ints highest_bit(Ints x) { return 31 - __clz(x); }

__device__ inline double quick_sqrt(double x) { return std::sqrt(x); }
__device__ inline double quick_divide(double a, double b) { return a / b; }
__device__ inline float quick_divide(float a, float b) { return __fdividef(a, b); }
__device__ inline float quick_sqrt(float x) {
#ifdef __CUDA_ARCH__
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return sqrtf(x);
#endif
}

}  // namespace GEOSKEL_KERNELS
