// x^r in the innermost loops. The two exponents in common use are compiled in.
#pragma once

#include "core/lanes.cuh"

namespace GEOSKEL_KERNELS {

template <class Derived>
struct ExponentBase {
  static constexpr bool kCanOverflow = true;
  static constexpr Real kAbsent = kInfinity;  // a cost that adds nothing to a sum

  // The sum of (scale / cost)^r.
  template <int kCount>
  __device__ Reals sum_of_ratios(Reals scale, const Reals (&costs)[kCount]) const {
    Reals sum{};
    GEOSKEL_UNROLL
    for (int i = 0; i < kCount; ++i) sum += static_cast<const Derived&>(*this)(quick_divide(scale, costs[i]));
    return sum;
  }
};

struct AnyExponent : ExponentBase<AnyExponent> {
  Power power;

  __device__ Real exponent() const { return power.exponent; }
  __device__ Reals operator()(Reals x) const { return power(x); }
};

struct NinthPower : ExponentBase<NinthPower> {
  __device__ Real exponent() const { return 9; }
  __device__ Reals operator()(Reals x) const {
    const Reals cube = x * x * x;
    return cube * cube * cube;
  }
};

struct FirstPower {
  static constexpr bool kCanOverflow = false;
  static constexpr Real kAbsent = Real(1e18);  // its square must be finite

  __device__ Real exponent() const { return 1; }
  __device__ Reals operator()(Reals x) const { return x; }

  // One division serves two costs: it is the slowest step on every device.
  template <int kCount>
  __device__ Reals sum_of_ratios(Reals scale, const Reals (&costs)[kCount]) const {
    Reals sum = kCount % 2 ? quick_divide(reals(1), costs[kCount - 1]) : reals(0);
    GEOSKEL_UNROLL
    for (int i = 1; i < kCount; i += 2) sum += quick_divide(costs[i - 1] + costs[i], costs[i - 1] * costs[i]);
    return scale * sum;
  }
};

// Calls body(x^r).
template <class Body>
void with_exponent(double r, Body body) {
  if constexpr (kIsFloat32) {
    if (r == 1) return body(FirstPower());
    if (r == 9) return body(NinthPower());
  }
  body(AnyExponent{{}, Power::of(r)});
}

}  // namespace GEOSKEL_KERNELS
