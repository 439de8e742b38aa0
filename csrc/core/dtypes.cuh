// Reading and writing arrays whose dtype is known only at run time, so that no input is copied to convert it.
#pragma once

#include "primitives/spans.cuh"

namespace GEOSKEL_KERNELS {

using Floats = Lanes<float>;
using Bits = Lanes<int32_t>;

constexpr int kFloatInfinityBits = 0x7f800000;
constexpr int kHalfRebias = (127 - 15) << 23;
constexpr float kHalfLargest = 65504;

__device__ inline Floats from_bfloat16(Bits bits) { return bit_cast<Floats>(bits << 16); }

__device__ inline Floats from_half(Bits bits) {
  Bits magnitude = bits & 0x7fff, widened = (magnitude << 13) + kHalfRebias;
  Bits subnormal = bit_cast<Bits>(convert<float>(magnitude) * 0x1p-24f);
  widened = magnitude < 0x400 ? subnormal : magnitude >= 0x7c00 ? widened | kFloatInfinityBits : widened;
  return bit_cast<Floats>(widened | (bits & 0x8000) << 16);
}

// Drops the low bits, rounding to nearest and ties to even.
__device__ inline Bits round_off(Bits bits, int dropped) {
  return (bits + ((1 << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
}

__device__ inline Bits to_bfloat16(Floats value) {
  Bits bits = bit_cast<Bits>(value), magnitude = bits & 0x7fffffff;
  Bits rounded = round_off(min(magnitude, kFloatInfinityBits), 16);
  return (magnitude > kFloatInfinityBits ? 0x7fc0 : rounded) | (bits >> 16 & 0x8000);
}

__device__ inline Bits to_half(Floats value) {
  Bits bits = bit_cast<Bits>(value), magnitude = bits & 0x7fffffff;
  Bits normal = min(round_off(magnitude - kHalfRebias, 13), 0x7c00);
  Bits subnormal = bit_cast<Bits>(bit_cast<Floats>(magnitude) + 0.5f) - 0x3f000000;  // 0.5 has a step of 2^-24
  Bits rounded = magnitude < kHalfRebias + (1 << 23) ? subnormal : normal;
  return (magnitude > kFloatInfinityBits ? 0x7e00 : rounded) | (bits >> 16 & 0x8000);
}

// Each of these loads the kCount spans at(i), and asks for the dtype once.
template <int kCount, class T, class At, class Convert>
__device__ inline Several<Reals, kCount> load_as(Array array, At at, Convert to_reals) {
  const auto raw = several<kCount>([&](int i) { return load_raw(static_cast<const T*>(array.data), at(i)); });
  return several<kCount>([&](int i) { return Reals(to_reals(raw[i])); });
}

template <int kCount, class T, class At>
__device__ inline Several<Reals, kCount> load_as(Array array, At at) {
  return load_as<kCount, T>(array, at, [](Lanes<T> raw) { return convert<Real>(raw); });
}

template <int kCount, class At, class Convert>
__device__ inline Several<Reals, kCount> load_narrow(Array array, At at, Convert to_reals) {
  using Narrow = Lanes<uint16_t>;
  if (array.dtype == Dtype::kFloat16)
    return load_as<kCount, uint16_t>(array, at, [&](Narrow raw) { return to_reals(from_half(convert<int32_t>(raw))); });
  return load_as<kCount, uint16_t>(array, at,
                                   [&](Narrow raw) { return to_reals(from_bfloat16(convert<int32_t>(raw))); });
}

// A prediction is made of Real, or under float32 of either half type.
template <int kCount, class At>
__device__ inline Several<Reals, kCount> load_prediction(Array array, At at) {
  if (kIsFloat32 && array.element_bytes == 2)
    return load_narrow<kCount>(array, at, [](Floats x) { return convert<Real>(x); });
  return load_as<kCount, Real>(array, at);
}

__device__ inline Reals load_prediction(Array array, Span at) {
  return load_prediction<1>(array, [&](int) { return at; })[0];
}

__device__ inline void store_prediction(Array array, Span at, Reals value) {
  if (kIsFloat32 && array.element_bytes == 2) {
    Floats wide = convert<float>(value);
    store(static_cast<uint16_t*>(array.data), at, array.dtype == Dtype::kFloat16 ? to_half(wide) : to_bfloat16(wide));
  } else {
    store(static_cast<Real*>(array.data), at, value);
  }
}

// CUDA's arithmetic takes a subnormal for zero, so it gets the least exponent of a normal number.
__device__ inline Reals never_flushed(Floats value) {
  const Bits bits = bit_cast<Bits>(value), magnitude = bits & 0x7fffffff;
  return convert<Real>(kIsGpu ? bit_cast<Floats>(((magnitude > 0) & (magnitude < 1 << 23)) ? bits | 1 << 23 : bits)
                              : value);
}

// Any dtype. What is not zero stays so, with its sign.
template <int kCount, class At>
__device__ inline Several<Reals, kCount> load_any(Array array, At at) {
  const auto from_floats = [](Floats value) { return never_flushed(value); };
  switch (array.dtype) {
    case Dtype::kUInt8: return load_as<kCount, uint8_t>(array, at);
    case Dtype::kInt8: return load_as<kCount, int8_t>(array, at);
    case Dtype::kInt16: return load_as<kCount, int16_t>(array, at);
    case Dtype::kInt32: return load_as<kCount, int32_t>(array, at);
    case Dtype::kInt64: return load_as<kCount, int64_t>(array, at);
    case Dtype::kFloat32: return load_as<kCount, float>(array, at, from_floats);
    case Dtype::kFloat64:
      return load_as<kCount, double>(array, at, [](Lanes<double> wide) {
        const Reals value = convert<Real>(wide), magnified = convert<Real>(wide * 1e300);
        return value != 0 ? value : magnified > 0 ? reals(kTiny) : magnified < 0 ? reals(-kTiny) : value;
      });
    default: return load_narrow<kCount>(array, at, from_floats);
  }
}

GEOSKEL_OUT_OF_LINE __device__ inline Real read_any(Array array, int64_t index) {
  return first_lane(load_any<1>(array + index, [](int) { return span(0, 1); })[0]);
}

}  // namespace GEOSKEL_KERNELS
