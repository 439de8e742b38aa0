// The weighted Hausdorff distance: from the prediction to the target, plus from the target to the prediction.
#pragma once

#include "weighted_hausdorff/first_term.cuh"
#include "weighted_hausdorff/hard_minimum.cuh"
#include "weighted_hausdorff/point_targets.cuh"
#include "weighted_hausdorff/soft_minimum/soft_minimum.cuh"
#include "weighted_hausdorff/target_distances.cuh"

namespace GEOSKEL_KERNELS {

struct HausdorffOptions {
  double first, second;  // the terms' weights
  double alpha;
  double soft_min;  // 0 for GeoSkeletonNet's cost
  double eps;
};

// `distances` are those to a pixel target, if the caller has them already.
inline void add_weighted_hausdorff(Loss& loss, HausdorffOptions options, const Real* distances = nullptr) {
  const Batch batch = loss.begin_term();
  const Real eps = Real(options.eps), second = Real(options.second);
  const bool has_points = !loss.call.truth.points.empty();
  const bool is_soft = second != 0 && options.soft_min != 0 && !std::isinf(options.soft_min);
  const PointLists targets = has_points    ? list_given_points(loss.work, loss.labels(), loss.call.truth.points)
                             : second != 0 ? list_target_pixels(loss.work, batch)
                                           : PointLists{};

  const FirstTerm first(loss.work, batch, is_soft ? kFewTargets : 0);
  const RunSums run_sums = is_soft ? sum_runs(loss.work, batch, first, targets, -options.soft_min, eps) : RunSums{};
  {
    Workspace work(loss.call.device);
    if (options.first != 0 && !distances)
      distances = distances_to_targets(work, batch, targets, /*are_pixels=*/!has_points, first.fused_targets + 1);
    add_first_term(loss, batch, first, Real(options.first), distances, eps);
  }

  if (is_soft)
    add_soft_minimum(loss, batch, second, targets, first, run_sums, -options.soft_min, eps);
  else if (second != 0)
    add_hard_minimum(loss, batch, second, targets, Cost{options.soft_min != 0, Power::of(options.alpha), eps});
}

}  // namespace GEOSKEL_KERNELS
