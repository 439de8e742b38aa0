// Elementary functions on CPU lanes, each within a few units in the last place.
#pragma once

#include "backend/cpu_lanes.h"

namespace GEOSKEL_KERNELS {

constexpr int kMantissaBits = std::numeric_limits<Real>::digits - 1;
constexpr int kExponentBias = std::numeric_limits<Real>::max_exponent - 1;
constexpr Real kLog2 = 0.693147180559945309417;

inline Real abs(Real x) { return std::abs(x); }
inline Real sqrt(Real x) { return std::sqrt(x); }
inline Real log(Real x) { return std::log(x); }

inline Reals abs(Reals x) { return Reals(Ints(x) & std::numeric_limits<Int>::max()); }

inline Reals sqrt(Reals x) {
#ifdef __SSE2__
  return GEOSKEL_X86(sqrt)(x);
#else
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
#endif
}

// For x from 0 to 2^31.
inline Reals floor(Reals x) {
#ifdef __AVX512F__
  return GEOSKEL_X86(floor)(x);
#else
  return convert<Real>(convert<Int>(x));
#endif
}

// For inner loops over finite values: not correctly rounded on every back end.
inline Reals quick_sqrt(Reals x) {
#if defined(__AVX512F__) && !defined(GEOSKEL_FLOAT64)
  // An estimate and one Newton step, which leave the divider free for the division that follows.
  const Reals inverse = _mm512_rsqrt14_ps(max(x, kTiny)), root = x * inverse;
  return root + (x - root * root) * (inverse * Real(0.5));
#else
  return sqrt(x);
#endif
}
inline Reals quick_divide(Reals a, Reals b) { return a / b; }

// The position of the highest set bit of an integer from 1 to 2^24.
inline int highest_bit(int x) { return 31 - __builtin_clz(x); }
inline Ints highest_bit(Ints x) { return (Ints(convert<Real>(x)) >> kMantissaBits) - kExponentBias; }

// Zero where the result would be subnormal; the largest results saturate.
inline Reals exp(Reals x) {
  constexpr Real kLimit = (kExponentBias - 1) * kLog2;
  constexpr Real kRounder = Real(1.5) * (Int(1) << kMantissaBits);  // adding it leaves an integer in the low bits
  constexpr Real kLog2High = 0.693359375, kLog2Low = -2.121944400546905827679e-4;
  constexpr int kDegree = kIsFloat32 ? 7 : 13;

  Reals bounded = min(max(x, -kLimit), kLimit), shifted = bounded * (1 / kLog2) + kRounder;
  Reals whole = shifted - kRounder, part = bounded - whole * kLog2High - whole * kLog2Low;
  double coefficient = 1;
  GEOSKEL_UNROLL
  for (int k = 2; k <= kDegree; ++k) coefficient /= k;
  Reals series = reals(coefficient);
  GEOSKEL_UNROLL
  for (int k = kDegree; k > 0; --k) series = series * part + Real(coefficient *= k);
  return x > -kLimit ? series * Reals((Ints(shifted) + kExponentBias) << kMantissaBits) : 0;
}

// For positive, normal x: x = 2^e m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)).
inline Reals log(Reals x) {
  constexpr int kTerms = kIsFloat32 ? 5 : 11;
  Ints exponent = (Ints(x) - Ints(reals(0.70710678))) >> kMantissaBits;
  Reals m = Reals(Ints(x) - (exponent << kMantissaBits)), ratio = (m - 1) / (m + 1), square = ratio * ratio;
  Reals series = reals(Real(2) / (2 * kTerms - 1));
  GEOSKEL_UNROLL
  for (int k = kTerms - 2; k >= 0; --k) series = series * square + Real(2) / (2 * k + 1);
  return ratio * series + convert<Real>(exponent) * kLog2;
}

}  // namespace GEOSKEL_KERNELS
