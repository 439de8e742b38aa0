// The weighted Hausdorff distance: from the prediction to the target, plus from the target to the prediction.
#pragma once

#include <optional>

#include "distance_transform/distance_transform.cuh"
#include "weighted_hausdorff/first_term.cuh"
#include "weighted_hausdorff/hard_minimum.cuh"
#include "weighted_hausdorff/point_targets.cuh"
#include "weighted_hausdorff/soft_minimum/soft_minimum.cuh"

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
  std::optional<PointLists> targets;
  if (!loss.call.truth.points.empty()) targets = list_given_points(loss.work, loss.labels(), loss.call.truth.points);
  {
    Workspace work(loss.call.device);
    if (options.first != 0 && !distances)
      distances = targets ? distances_to_points(work, loss.labels(), *targets) : distances_to(work, loss.labels());
    add_first_term(loss, batch, Real(options.first), distances, Real(options.eps));
  }
  if (options.second == 0) return;

  if (!targets) targets = list_target_pixels(loss.work, batch);
  if (options.soft_min == 0 || std::isinf(options.soft_min))
    add_hard_minimum(loss, batch, Real(options.second), *targets,
                     Cost{options.soft_min != 0, Power::of(options.alpha), Real(options.eps)});
  else
    add_soft_minimum(loss, batch, Real(options.second), *targets, -options.soft_min, Real(options.eps));
}

}  // namespace GEOSKEL_KERNELS
