// Moving lanes to and from memory on the CPU.
#pragma once

#include "backend/cpu_lanes.h"

namespace GEOSKEL_KERNELS {

// Where the lanes load and store. Inactive lanes load zero and store nothing.
struct Span {
  int first, count;

  Mask active() const { return lane_index() < count; }
  Ints index() const { return first + lane_index(); }
  Span operator+(int offset) const { return {first + offset, count}; }
  Span whole() const { return {first, kLanes}; }
};

struct Scattered {
  Ints index;
  Mask active;
};

// The lanes take consecutive elements from `first`, and stop before `end`.
inline Span span(int first, int end) { return {first, end - first}; }
inline Span span(int first) { return {first, kLanes}; }

// The next lanes' worth, from `first` on, of the elements that are dealt out to `member`. The CPU deals whole spans,
// and CUDA single elements, so that a stretch of slow ones is spread over many warps.
inline Span dealt_span(int first, int end, Member member) { return span(first + member.rank * kLanes, end); }

// CUDA leaves alone the lanes that are not chosen. The CPU cannot, so they must do no harm, as in adding zero.
inline Span only(Span at, Mask /*chosen*/) { return at; }

// The lanes take consecutive cells, from number `cell`, of a window with kColumns columns, of which `rows` and
// `columns` exist.
template <int kColumns>
inline Span window_span(int origin, int pitch, int rows, int columns, int cell) {
  static_assert(kColumns % kLanes == 0);
  int row = cell / kColumns, column = cell % kColumns;
  return {origin + row * pitch + column, row < rows ? columns - column : 0};
}

// Calls body(at) over a grid of `rows` x kColumns, where at(pitch) is the span in a grid whose rows lie so far apart.
template <int kColumns, class Body>
inline void each_span_of_grid(int rows, Body body) {
  for (int row = 0; row < rows; ++row)
    for (int column = 0; column < kColumns; column += kLanes)
      body([=](int pitch) { return span(column, kColumns) + row * pitch; });
}

// The rare span that ends early. Out of line, as every load and store would otherwise hold a copy.
template <class T>
__attribute__((noinline, pure)) Lanes<T> load_part(const T* from, int count) {
  Lanes<T> part{};
  if (count > 0) memcpy(&part, from, count * sizeof(T));
  return part;
}

template <class T>
__attribute__((noinline)) void store_part(T* to, int count, Lanes<T> value) {
  if (count > 0) memcpy(to, &value, count * sizeof(T));
}

template <class T>
inline Lanes<T> load_raw(const T* base, Span at) {
  typedef Lanes<T> Unaligned __attribute__((aligned(1)));
  if (__builtin_expect(at.count >= kLanes, true)) return *reinterpret_cast<const Unaligned*>(base + at.first);
#ifdef __AVX512BW__
  if constexpr (sizeof(Lanes<T>) <= 64) {
    Lanes<T> part;
    __m512i bytes = _mm512_maskz_loadu_epi8((uint64_t(1) << max(at.count, 0) * sizeof(T)) - 1, base + at.first);
    memcpy(&part, &bytes, sizeof part);
    return part;
  }
#endif
  return load_part(base + at.first, at.count);
}

template <class T>
inline Lanes<T> load_raw(const T* base, const Scattered& at) {
  Lanes<T> gathered{};
#if defined(__AVX512F__) && !defined(GEOSKEL_FLOAT64)
  if constexpr (sizeof(T) == 4)
    return Lanes<T>(_mm512_mask_i32gather_ps(Reals{}, ballot(at.active), __m512i(at.index), base, 4));
#elif defined(__AVX2__) && !defined(GEOSKEL_FLOAT64)
  if constexpr (sizeof(T) == 4)
    return Lanes<T>(_mm256_mask_i32gather_ps(Reals{}, reinterpret_cast<const float*>(base), __m256i(at.index),
                                             Reals(at.active), 4));
#endif
  each_lane(at.active, [&](Int lane, Int index) { gathered[lane] = base[index]; }, lane_index(), at.index);
  return gathered;
}

// For words that others of the team may be changing. The CPU's teams have one member.
inline Ints atomic_load(const int* base, const Scattered& at) { return convert<Int>(load_raw(base, at)); }

template <class T>
inline void store_raw(T* base, Span at, Lanes<T> value) {
  typedef Lanes<T> Unaligned __attribute__((aligned(1)));
  if (__builtin_expect(at.count >= kLanes, true)) {
    *reinterpret_cast<Unaligned*>(base + at.first) = value;
    return;
  }
#ifdef __AVX512BW__
  if constexpr (sizeof value <= 64) {
    __m512i bytes{};
    memcpy(&bytes, &value, sizeof value);
    _mm512_mask_storeu_epi8(base + at.first, (uint64_t(1) << max(at.count, 0) * sizeof(T)) - 1, bytes);
    return;
  }
#endif
  store_part(base + at.first, at.count, value);
}

template <class T>
inline void store_raw(T* base, const Scattered& at, Lanes<T> value) {
  each_lane(at.active, [&](Int index, T element) { base[index] = element; }, at.index, value);
}

// A span whose elements lie `stride` apart.
template <class T>
inline Lanes<T> load_strided(const T* base, Span at, int stride) {
  if (stride == 1) return load_raw(base, at);
#if defined(__AVX512F__) && !defined(GEOSKEL_FLOAT64)
  static_assert(sizeof(T) == 4);
  return Lanes<T>(_mm512_mask_i32gather_ps(Reals{}, ballot(at.active()), __m512i(at.index() * stride), base, 4));
#else
  Lanes<T> gathered{};
  const int count = min(at.count, kLanes);
  GEOSKEL_NO_UNROLL
  for (int lane = 0; lane < count; ++lane) gathered[lane] = base[(at.first + lane) * stride];
  return gathered;
#endif
}

template <class T>
inline void store_strided(T* base, Span at, int stride, Lanes<T> value) {
  if (stride == 1) return store_raw(base, at, value);
  const int count = min(at.count, kLanes);
  GEOSKEL_NO_UNROLL
  for (int lane = 0; lane < count; ++lane) base[(at.first + lane) * stride] = value[lane];
}

// For an access that the processor would not foresee. It may lie past the end.
inline void prefetch(const void* base, Span at, int element_bytes) {
  __builtin_prefetch(static_cast<const char*>(base) + int64_t(at.first) * element_bytes);
}

// For each choice among eight lanes, the numbers of the chosen ones, four bits each.
inline constexpr auto kChosenLanes = [] {
  std::array<int, 256> lanes{};
  for (int chosen = 0; chosen < 256; ++chosen)
    for (int lane = 7; lane >= 0; --lane)
      if (chosen >> lane & 1) lanes[chosen] = lanes[chosen] << 4 | lane;
  return lanes;
}();

// Stores the chosen lanes side by side. With kHasRoom, the rest of a span from `to` may be overwritten.
template <bool kHasRoom = false>
inline void store_packed(Real* to, Mask chosen, Reals value) {
#ifdef __AVX512F__
  uint32_t bits = ballot(chosen);
  GEOSKEL_X86(mask_storeu)(to, (1u << count_bits(bits)) - 1, GEOSKEL_X86(maskz_compress)(bits, value));
#else
#if defined(__AVX2__) && !defined(GEOSKEL_FLOAT64)
  if constexpr (kHasRoom)
    return _mm256_storeu_ps(to,
                            _mm256_permutevar8x32_ps(value, __m256i(kChosenLanes[ballot(chosen)] >> 4 * lane_index())));
#endif
  each_lane(chosen, [&](Real element) { *to++ = element; }, value);
#endif
}

// Where to read `count` values, at most kMost, that all lanes will share. CUDA copies them to `scratch`, and so needs
// sync_lanes before and after.
template <int kMost>
inline Real* stage(Real* /*scratch*/, Real* from, int /*count*/) {
  return from;
}

// Reads kCount values that all lanes share. CUDA needs `from` to be aligned to 16 bytes.
template <int kCount>
inline void load_shared(Real (&to)[kCount], const Real* from) {
  for (int i = 0; i < kCount; ++i) to[i] = from[i];
}

}  // namespace GEOSKEL_KERNELS
