// The sums that take pixels and targets one by one.
#pragma once

#include "weighted_hausdorff/soft_minimum/batches.cuh"
#include "weighted_hausdorff/soft_minimum/plan.cuh"

namespace GEOSKEL_KERNELS {

// The sum of (scale / x)^r. As in log-sum-exp, the scale follows the least x so that nothing overflows.
template <class Exponent>
struct ScaledSum {
  static constexpr Real kNoScaleYet = Exponent::kCanOverflow ? Real(1e18) : 1;

  Exponent power;
  Reals scale = reals(kNoScaleYet);
  CompensatedSum total{};

  __device__ void lower_scale(Reals x) {
    if (!Exponent::kCanOverflow || !any(x < scale)) return;
    total.scale(x < scale ? power(x / scale) : reals(1));
    scale = min(x, scale);
  }

  // Adds cost(i) for i below kCount.
  template <int kCount, class Cost>
  __device__ void add(Cost cost) {
    Reals costs[kCount], least = scale;
    GEOSKEL_UNROLL
    for (int i = 0; i < kCount; ++i) least = min(costs[i] = cost(i), least);
    lower_scale(least);
    total.add(power.sum_of_ratios(scale, costs));
  }

  __device__ void merge(Reals other_scale, Reals other_sum) {
    lower_scale(other_scale);
    total.add(other_sum * power(scale / other_scale));
  }

  // Adds the outliers' costs to each lane's position. Each of `sharers` team members takes other outliers.
  __device__ void add_outliers(const Outliers& outliers, const Plan& plan, const Vec3<Reals>& position, int rank = 0,
                               int sharers = 1) {
    constexpr int kBatch = 8;
    const auto cost = [&](int i) {
      return outliers.s[i] + outliers.p[i] * plan.distance(outliers.points[i], position);
    };
    const int count = outliers.points.count, whole = count / kBatch * kBatch;
    for (int first = rank * kBatch; first < whole; first += sharers * kBatch)
      add<kBatch>([&](int i) { return cost(first + i); });
    GEOSKEL_NO_UNROLL
    for (int i = whole + rank; i < count; i += sharers) add<1>([&](int) { return cost(i); });
  }

  // Leaves the whole team's sum with its first member.
  __device__ void join_team(const Task& task, int scratch_size) {
    if (kTeam == 1) return;
    sync_lanes();
    store(task.scratch, span(0), scale);
    store(task.scratch, span(kLanes), total.sum);
    sync_team();
    for (int member = 1; task.rank == 0 && member < kTeam; ++member)
      merge(load(task.scratch + member * scratch_size, span(0)),
            load(task.scratch + member * scratch_size, span(kLanes)));
    sync_team();
  }
};

// Minus the derivative of one target's mean by the p of pixels at distance d.
template <class Exponent>
__device__ inline Reals pull_of_target(Real scale, Real weight, Reals d, Reals p, Reals s, Exponent power) {
  const Reals ratio = quick_divide(reals(scale), s + p * d);
  return weight * (1 - d) * ratio * power(ratio);
}

constexpr int kPlainTerms = 256;  // the most that a sum takes without compensation
static_assert(kBatchCapacity <= kPlainTerms && kFewTargets <= kPlainTerms);

// Of up to kPlainTerms targets, starting with `first`.
template <class Exponent>
__device__ inline Reals pull_of_targets(const Targets& targets, const Plan& plan, const Vec3<Reals>& position, Reals p,
                                        Reals s, Exponent power, int first = 0) {
  Reals pull{};
  for (int i = first, end = min(first + kPlainTerms, targets.points.count); i < end; ++i)
    pull +=
        pull_of_target(targets.scales[i], targets.weights[i], plan.distance(position, targets.points[i]), p, s, power);
  return pull;
}

}  // namespace GEOSKEL_KERNELS
