// The direct sums (P2P), which take pixels and targets one by one.
#pragma once

#include "weighted_hausdorff/soft_minimum/lists.cuh"
#include "weighted_hausdorff/soft_minimum/plan.cuh"

namespace GEOSKEL_KERNELS {

// The sum of (scale / x)^r. As in log-sum-exp, the scale follows the least x so that nothing overflows. At r = 1
// nothing can.
template <class Exponent>
struct ScaledSum {
  static constexpr bool kIsHarmonic = std::is_same_v<Exponent, WholePower<1>>;
  static constexpr Real kAbsent = kIsHarmonic ? Real(1e18) : kInfinity;  // a cost that adds nothing

  Exponent power;
  Reals scale = reals(kIsHarmonic ? 1 : Real(1e18));
  CompensatedSum total{};

  template <int kCount>
  __device__ Reals sum_of_ratios(const Several<Reals, kCount>& costs) const {
    Reals sum{};
    if constexpr (kIsHarmonic && kCount % 2 == 0) {
      // One division serves two costs: it is the slowest step on every device.
      unrolled<kCount / 2>(
          [&](int i) { sum += quick_divide(costs[2 * i] + costs[2 * i + 1], costs[2 * i] * costs[2 * i + 1]); });
      return scale * sum;
    } else {
      unrolled<kCount>([&](int i) { sum += power(quick_divide(scale, costs[i])); });
      return sum;
    }
  }

  __device__ void lower_scale(Reals x) {
    if (kIsHarmonic) return;
    total.scale(x < scale ? power(quick_divide(x, scale)) : reals(1));
    scale = min(x, scale);
  }

  template <bool kSharesScale = false, int kCount>
  __device__ void add(const Several<Reals, kCount>& costs) {
    Reals least = scale;
    unrolled<kCount>([&](int i) { least = min(costs[i], least); });
    if (!kIsHarmonic && any(least < scale)) lower_scale(kSharesScale ? reals(lane_min(least)) : least);
    total.add(sum_of_ratios(costs));
  }

  __device__ void merge(Reals other_scale, Reals other_sum) {
    if (any(other_scale < scale)) lower_scale(other_scale);
    total.add(other_sum * power(other_scale == scale ? reals(1) : quick_divide(scale, other_scale)));
  }

  // Merges this member's share of `count` sums, where read(i, false) is a scale and read(i, true) a sum.
  template <class Read>
  __device__ void merge_all(int count, Member member, Read read) {
    constexpr int kCount = kInFlight<8>;
    GEOSKEL_NO_UNROLL
    for (int first = member.rank * kCount; first < count; first += member.count * kCount) {
      const auto others = several<2 * kCount>([&](int i) { return read(min(first + i / 2, count - 1), i % 2); });
      unrolled<kCount>([&](int i) { merge(others[2 * i], first + i < count ? others[2 * i + 1] : reals(0)); });
    }
  }
};

// kCount consecutive points of a batch, with their two numbers.
template <int kCount>
struct SomePoints {
  Real z[kCount], y[kCount], x[kCount], first[kCount], second[kCount];

  __device__ SomePoints(const Points& points, const Real* firsts, const Real* seconds, int start) : z{} {
    if (points.z) load_shared(z, points.z + start);
    load_shared(y, points.y + start), load_shared(x, points.x + start);
    load_shared(first, firsts + start), load_shared(second, seconds + start);
  }

  __device__ Several<Reals, kCount> distances(const Metric& metric, const Vec3<Reals>& position) const {
    return metric.distances<kCount>([&](int i) { return Vec3<Real>{z[i], y[i], x[i]}; }, [&](int) { return position; });
  }
};

// Calls body(size, start) over a batch, where size() is a constant: kCount where it can be, and then 1. A Power
// branches, so its copies could not overlap.
template <int kCount, class Exponent, class Body>
__device__ inline void in_groups(int count, Body body) {
  int start = 0;
  if constexpr (kCount > 1 && !std::is_same_v<Exponent, Power>) {
    GEOSKEL_NO_UNROLL
    for (; start + kCount <= count; start += kCount) body(std::integral_constant<int, kCount>(), start);
  }
  GEOSKEL_NO_UNROLL
  for (; start < count; ++start) body(std::integral_constant<int, 1>(), start);
}

// Adds a batch of outliers to the sum at each lane's position.
template <class Exponent>
__device__ inline void add_outliers(ScaledSum<Exponent>& sum, const Outliers& outliers, const Metric& metric,
                                    const Vec3<Reals>& position) {
  in_groups<8, Exponent>(outliers.points.count, [&](auto size, int start) {
    const SomePoints<size()> some(outliers.points, outliers.p, outliers.s, start);
    const auto d = some.distances(metric, position);
    sum.add(several<size()>([&](int i) { return some.second[i] + some.first[i] * d[i]; }));
  });
}

// Minus the derivative of one target's mean by the p of pixels at distance d.
template <class Exponent>
__device__ inline Reals descent(Real scale, Real weight, Reals d, Reals p, Reals s, Exponent power) {
  const Reals ratio = quick_divide(reals(scale), s + p * d);
  return weight * (1 - d) * ratio * power(ratio);
}

// The same, summed over a batch of targets, which is too short to need compensation.
template <class Exponent>
__device__ inline Reals descent(const WeightedTargets& targets, const Metric& metric, const Vec3<Reals>& position,
                                Reals p, Reals s, Exponent power) {
  Reals sum{};
  in_groups<kIsGpu ? 8 : 4, Exponent>(targets.points.count, [&](auto size, int start) {
    const SomePoints<size()> some(targets.points, targets.scales, targets.weights, start);
    const auto d = some.distances(metric, position);
    unrolled<size()>([&](int i) { sum += descent(some.first[i], some.second[i], d[i], p, s, power); });
  });
  return sum;
}

// What the passes of the multipole method share.
template <class Exponent>
struct Multipole {
  Batch batch;
  const Plan* plans;
  Expansions expansions;
  Lists<Outliers> outliers;
  Lists<WeightedTargets> targets;
  Exponent power;
};

}  // namespace GEOSKEL_KERNELS
