// Lanes as the compiler's vector types, as wide as the instruction set being compiled for.
#pragma once

#define GEOSKEL_UNROLL _Pragma("GCC unroll 16")
#define GEOSKEL_NO_UNROLL _Pragma("GCC unroll 1")
// Kernels are inlined whole, except for functions so marked, which do enough to be worth a call and build faster.
#define GEOSKEL_OUT_OF_LINE __attribute__((noinline, flatten))

// GEOSKEL_X86(min) names the intrinsic for this register width and precision, such as _mm512_min_ps.
#define GEOSKEL_JOIN_(a, b, c) a##b##c
#define GEOSKEL_JOIN(a, b, c) GEOSKEL_JOIN_(a, b, c)
#if defined(__AVX512F__)
#define GEOSKEL_X86_WIDTH _mm512_
#elif defined(__AVX2__)
#define GEOSKEL_X86_WIDTH _mm256_
#else
#define GEOSKEL_X86_WIDTH _mm_
#endif
#ifdef GEOSKEL_FLOAT64
#define GEOSKEL_X86(name) GEOSKEL_JOIN(GEOSKEL_X86_WIDTH, name, _pd)
#else
#define GEOSKEL_X86(name) GEOSKEL_JOIN(GEOSKEL_X86_WIDTH, name, _ps)
#endif

namespace GEOSKEL_KERNELS {

#if defined(__AVX512F__)
constexpr int kRegisterBytes = 64;
#elif defined(__AVX2__)
constexpr int kRegisterBytes = 32;
#else
constexpr int kRegisterBytes = 16;
#endif

constexpr bool kIsGpu = false;
// Whether common cases get code of their own: not in float64, nor in the fallback for x86 processors without AVX2.
#if defined(__SSE2__) && !defined(__AVX2__)
constexpr bool kIsTuned = false;
#else
constexpr bool kIsTuned = kIsFloat32;
#endif
constexpr int kLanes = kRegisterBytes / sizeof(Real);

template <class T, int kCount>
struct Vector {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};

template <class T>
using Lanes = typename Vector<T, kLanes>::Type;
template <class V>
using Element = std::decay_t<decltype(std::declval<V>()[0])>;

using Reals = Lanes<Real>;
using Mask = decltype(Reals{} < Reals{});
using Int = Element<Mask>;
using Ints = Mask;

// Subtracting zero, unlike adding it, is an identity that the compiler may drop.
inline Reals reals(Real value) { return value - Reals{}; }
inline Reals reals(Reals value) { return value; }
inline Ints ints(Int value) { return value - Ints{}; }

template <int... kIndex>
constexpr Ints count_up(std::integer_sequence<int, kIndex...>) {
  return Ints{kIndex...};
}
inline Ints lane_index() { return count_up(std::make_integer_sequence<int, kLanes>()); }

template <int kBytes>
using Integer = std::conditional_t<kBytes == 2, int16_t, int32_t>;

// GCC turns a conversion that skips a width into scalar code, so small integers go step by step.
template <class To, class V>
inline Lanes<To> convert(V value) {
  using From = Element<V>;
#if defined(__AVX512F__) && !defined(GEOSKEL_FLOAT64)
  if constexpr (std::is_same_v<From, uint8_t>) return convert<To>(Ints(_mm512_cvtepu8_epi32(__m128i(value))));
  if constexpr (std::is_same_v<From, uint16_t>) return convert<To>(Ints(_mm512_cvtepu16_epi32(__m256i(value))));
  if constexpr (sizeof(To) == 1 && std::is_same_v<From, Int>) return Lanes<To>(_mm512_cvtepi32_epi8(__m512i(value)));
#elif defined(__AVX2__) && !defined(GEOSKEL_FLOAT64)
  if constexpr (std::is_same_v<From, uint8_t>)
    return convert<To>(Ints(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bit_cast<int64_t>(value)))));
#endif
  if constexpr (sizeof(From) < 4 && sizeof(To) >= 4 && !std::is_same_v<To, Integer<2 * sizeof(From)>>) {
    return convert<To>(__builtin_convertvector(value, Lanes<Integer<2 * sizeof(From)>>));
  } else if constexpr (sizeof(From) > 2 * sizeof(To)) {
    return convert<To>(__builtin_convertvector(value, Lanes<Integer<sizeof(From) / 2>>));
  } else {
    return __builtin_convertvector(value, Lanes<To>);
  }
}

// Only the first argument of min and max may be NaN, and then the second is returned.
template <class A, class B>
inline auto min(A a, B b) {
#ifdef __SSE2__
  if constexpr (std::is_same_v<decltype(a + b), Reals>)
    return Reals(GEOSKEL_X86(min)(reals(a), reals(b)));
  else
#endif
    return a < b ? a : b;
}

template <class A, class B>
inline auto max(A a, B b) {
#ifdef __SSE2__
  if constexpr (std::is_same_v<decltype(a + b), Reals>)
    return Reals(GEOSKEL_X86(max)(reals(a), reals(b)));
  else
#endif
    return a > b ? a : b;
}

// Bit i is set where lane i is.
inline uint32_t ballot(Mask mask) {
#if defined(__AVX512F__)
  return kIsFloat32 ? _mm512_movepi32_mask(__m512i(mask)) : _mm512_movepi64_mask(__m512i(mask));
#elif defined(__SSE2__)
  return GEOSKEL_X86(movemask)(Reals(mask));
#else
  uint32_t bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= mask[lane] & 1u << lane;
  return bits;
#endif
}

inline int count_bits(uint32_t bits) { return __builtin_popcount(bits); }
inline int lowest_bit(uint32_t bits) { return __builtin_ctz(bits); }

template <class V>
inline Element<V> lane_value(V value, int lane) {
  return value[lane];
}

// Combines the lanes as a balanced tree.
template <class V, class Combine>
inline Element<V> reduce(V value, Combine combine) {
  constexpr int kCount = sizeof(V) / sizeof(Element<V>);
  if constexpr (kCount == 2) {
    return combine(value[0], value[1]);
  } else if constexpr (kCount == 4) {
    return combine(combine(value[0], value[2]), combine(value[1], value[3]));
  } else {
    typename Vector<Element<V>, kCount / 2>::Type halves[2];
    memcpy(halves, &value, sizeof value);
    return reduce(combine(halves[0], halves[1]), combine);
  }
}

template <class V>
inline Element<V> lane_sum(V value) {
  return reduce(value, [](auto a, auto b) { return a + b; });
}

// These two take no NaN.
template <class V>
inline Element<V> lane_min(V value) {
  return reduce(value, [](auto a, auto b) { return min(a, b); });
}

template <class V>
inline Element<V> lane_max(V value) {
  return reduce(value, [](auto a, auto b) { return max(a, b); });
}

// Calls ordinary scalar code with each active lane's values.
template <class Body, class... V>
inline void each_lane(Mask active, Body body, V... values) {
  for (uint32_t bits = ballot(active); bits; bits &= bits - 1) body(values[lowest_bit(bits)]...);
}

// Runs a side effect once for the task.
template <class Body>
inline void once(Body body) {
  body();
}

// Lets each lane see what the other lanes of its task, or of its team, have stored.
inline void sync_lanes() {}
inline void sync_team(const Task&) {}

// Whether this is the last of `total` to come by. It then sees what the others stored before, and zeroes the counter.
inline bool is_last_to_arrive(int* counter, int total) {
  if (__atomic_add_fetch(counter, 1, __ATOMIC_ACQ_REL) < total) return false;
  *counter = 0;
  return true;
}

// Integers only: their sums do not depend on the order of arrival.
inline void atomic_add(int* at, int value) { __atomic_fetch_add(at, value, __ATOMIC_RELAXED); }
inline void atomic_add(int64_t* at, int64_t value) { __atomic_fetch_add(at, value, __ATOMIC_RELAXED); }
inline int atomic_or(int* at, int value) { return __atomic_fetch_or(at, value, __ATOMIC_RELAXED); }

// For a value that other tasks may be storing too.
inline int atomic_load(const int* at) { return __atomic_load_n(at, __ATOMIC_RELAXED); }
inline void atomic_store(int* at, int value) { __atomic_store_n(at, value, __ATOMIC_RELAXED); }

}  // namespace GEOSKEL_KERNELS
