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
};

struct Scattered {
  Ints index;
  Mask active;
};

// The lanes take consecutive elements from `first`, and stop before `end`.
inline Span span(int first, int end) { return {first, end - first}; }
inline Span span(int first) { return {first, kLanes}; }

// The lanes take consecutive cells, from number `cell`, of a window with kColumns columns, of which `rows` and
// `columns` exist.
template <int kColumns>
inline Span window_span(int origin, int pitch, int rows, int columns, int cell) {
  static_assert(kColumns % kLanes == 0);
  int row = cell / kColumns, column = cell % kColumns;
  return {origin + row * pitch + column, row < rows ? columns - column : 0};
}

template <class T>
inline Lanes<T> load_raw(const T* base, Span at) {
  typedef Lanes<T> Unaligned __attribute__((aligned(1)));
  if (__builtin_expect(at.count >= kLanes, true)) return *reinterpret_cast<const Unaligned*>(base + at.first);
  Lanes<T> part{};
#ifdef __AVX512BW__
  if constexpr (sizeof part <= 64) {
    __m512i bytes = _mm512_maskz_loadu_epi8((uint64_t(1) << max(at.count, 0) * sizeof(T)) - 1, base + at.first);
    memcpy(&part, &bytes, sizeof part);
    return part;
  }
#endif
  if (at.count > 0) memcpy(&part, base + at.first, at.count * sizeof(T));
  return part;
}

template <class T>
inline Lanes<T> load_raw(const T* base, const Scattered& at) {
  Lanes<T> gathered{};
  each_lane(at.active, [&](Int lane, Int index) { gathered[lane] = base[index]; }, lane_index(), at.index);
  return gathered;
}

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
  Lanes<T> part = value;
  if (at.count > 0) memcpy(base + at.first, &part, at.count * sizeof(T));
}

template <class T>
inline void store_raw(T* base, const Scattered& at, Lanes<T> value) {
  each_lane(at.active, [&](Int index, T element) { base[index] = element; }, at.index, value);
}

// A span whose elements lie `stride` apart.
inline Reals load_strided(const Real* base, Span at, int stride) {
  Reals gathered{};
#if defined(__AVX512F__) && !defined(GEOSKEL_FLOAT64)
  gathered = _mm512_mask_i32gather_ps(gathered, ballot(at.active()), __m512i(at.index() * stride), base, sizeof(Real));
#else
  const int count = min(at.count, kLanes);
  GEOSKEL_NO_UNROLL
  for (int lane = 0; lane < count; ++lane) gathered[lane] = base[(at.first + lane) * stride];
#endif
  return gathered;
}

template <class T>
inline void store_strided(T* base, Span at, int stride, Lanes<T> value) {
  const int count = min(at.count, kLanes);
  GEOSKEL_NO_UNROLL
  for (int lane = 0; lane < count; ++lane) base[(at.first + lane) * stride] = value[lane];
}

// For an access that the processor would not foresee. It may lie past the end.
inline void prefetch(const void* base, Span at, int element_bytes) {
  __builtin_prefetch(static_cast<const char*>(base) + int64_t(at.first) * element_bytes);
}

// Stores the chosen lanes side by side.
inline void store_packed(Real* to, Mask chosen, Reals value) {
#ifdef __AVX512F__
  uint32_t bits = ballot(chosen);
  GEOSKEL_X86(mask_storeu)(to, (1u << count_bits(bits)) - 1, GEOSKEL_X86(maskz_compress)(bits, value));
#else
  each_lane(chosen, [&](Real element) { *to++ = element; }, value);
#endif
}

// Reads kCount values that all lanes share. CUDA needs `from` to be aligned to 16 bytes.
template <int kCount>
inline void load_shared(Real (&to)[kCount], const Real* from) {
  for (int i = 0; i < kCount; ++i) to[i] = from[i];
}

}  // namespace GEOSKEL_KERNELS
