// Powers and quotients of lanes.
#pragma once

#include "backend/backend.cuh"

namespace GEOSKEL_KERNELS {

template <class V>
__device__ inline V squared(V x) {
  return x * x;
}

// Divides whole numbers below 2^21, rounding down. Processors cannot divide lanes of integers.
struct Divisor {
  Real value, inverse;

  __host__ __device__ explicit Divisor(int divisor) : value(Real(divisor)), inverse(1 / value) {}
  __device__ Reals quotient(Reals x) const { return floor(x * inverse + inverse / 2); }
};

__device__ inline int quotient(int x, int divisor) { return x / divisor; }
template <class V>
__device__ inline V quotient(V x, int divisor) {
  return convert<Int>(Divisor(divisor).quotient(convert<Real>(x)));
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
    if (exponent == Real(0.5)) return quick_sqrt(x);
    return whole == 1 ? x : whole == 2 ? x * x : in_general(x);
  }

  GEOSKEL_OUT_OF_LINE __device__ Reals in_general(Reals x) const {
    if (whole < 0) return x >= kTiny ? exp(exponent * log(max(x, kTiny))) : reals(0);
    Reals product = whole & 1 ? x : reals(1);
    GEOSKEL_NO_UNROLL
    for (int bits = whole >> 1; bits; bits >>= 1) {
      x *= x;
      if (bits & 1) product *= x;
    }
    return product;
  }
};

// The same without branches, for the exponents in common use.
template <int kExponent>
struct WholePower {
  static constexpr Real exponent = kExponent;

  __device__ Reals operator()(Reals x) const {
    if constexpr (kExponent == 1)
      return x;
    else if constexpr (kExponent % 2)
      return x * WholePower<kExponent - 1>()(x);
    else
      return WholePower<kExponent / 2>()(x * x);
  }
};

// Calls body(x^exponent), with a WholePower if the exponent is one of kCompiledIn.
template <int... kCompiledIn, class Body>
void with_power(double exponent, Body body) {
  if constexpr (kIsTuned)
    if (((exponent == kCompiledIn && (body(WholePower<kCompiledIn>()), true)) || ...)) return;
  body(Power::of(exponent));
}

}  // namespace GEOSKEL_KERNELS
