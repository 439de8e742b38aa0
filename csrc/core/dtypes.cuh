// Reading and writing arrays whose dtype is known only at run time, so that no input is copied to convert it.
#pragma once

#include "core/lanes.cuh"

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

template <class T, class To = Real, class At>
__device__ inline Lanes<To> load_as(Array array, const At& at) {
  return load<To>(static_cast<const T*>(array.data), at);
}

template <class At>
__device__ inline Reals load_narrow(Array array, const At& at) {
  Bits bits = load_as<uint16_t, int32_t>(array, at);
  return convert<Real>(array.dtype == Dtype::kFloat16 ? from_half(bits) : from_bfloat16(bits));
}

// A prediction is made of Real, or under float32 of either half type.
template <class At>
__device__ inline Reals load_prediction(Array array, const At& at) {
  return kIsFloat32 && array.element_bytes == 2 ? load_narrow(array, at) : load_as<Real>(array, at);
}

__device__ inline void store_prediction(Array array, Span at, Reals value) {
  if (kIsFloat32 && array.element_bytes == 2) {
    Floats wide = convert<float>(value);
    store(static_cast<uint16_t*>(array.data), at, array.dtype == Dtype::kFloat16 ? to_half(wide) : to_bfloat16(wide));
  } else {
    store(static_cast<Real*>(array.data), at, value);
  }
}

// Any dtype. What is not zero stays so, with its sign.
template <class At>
__device__ inline Reals load_any(Array array, const At& at) {
  switch (array.dtype) {
    case Dtype::kUInt8: return load_as<uint8_t>(array, at);
    case Dtype::kInt8: return load_as<int8_t>(array, at);
    case Dtype::kInt16: return load_as<int16_t>(array, at);
    case Dtype::kInt32: return load_as<int32_t>(array, at);
    case Dtype::kInt64: return load_as<int64_t>(array, at);
    case Dtype::kFloat32: return load_as<float>(array, at);
    case Dtype::kFloat64: {
      Lanes<double> wide = load_as<double, double>(array, at);
      Reals value = convert<Real>(wide), magnified = convert<Real>(wide * 1e300);
      return value != 0 ? value : magnified > 0 ? reals(kTiny) : magnified < 0 ? reals(-kTiny) : value;
    }
    default: return load_narrow(array, at);
  }
}

__device__ inline Real read_any(Array array, int64_t index) { return first_lane(load_any(array + index, span(0, 1))); }

}  // namespace GEOSKEL_KERNELS
