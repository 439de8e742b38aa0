// The weighted Hausdorff distance's second term with a generalized mean of exponent -r in place of the minimum.
//
// Summed directly, it costs pixels x targets, and only a map with few targets is. Otherwise the background is summed
// through a pyramid of cells (plan.cuh says why that is accurate), and the other pixels one by one: against each
// target, or where targets are many, against the nodes that stand for a far cluster of them.
#pragma once

#include "weighted_hausdorff/soft_minimum/backward.cuh"
#include "weighted_hausdorff/soft_minimum/exponents.cuh"
#include "weighted_hausdorff/soft_minimum/forward.cuh"
#include "weighted_hausdorff/soft_minimum/planning.cuh"

namespace GEOSKEL_KERNELS {

inline void add_soft_minimum(Loss& loss, Batch batch, Real weight, PointLists targets, FirstTerm first_term,
                             RunSums run_sums, double r, Real eps) {
  Workspace& work = loss.work;
  const Device& device = work.device;
  const Pyramid pyramid = make_pyramid(work, batch, targets, r);
  const Planner planner(pyramid, r, /*has_points=*/!loss.call.truth.points.empty());
  const bool has_cells = pyramid.levels > 0, has_clusters = planner.least_cluster_level < pyramid.levels;
  const Plan* plans = make_plans(work, batch, planner, eps);
  const bool has_outliers = targets.capacity > kFewTargets;
  const Sources sources{batch, pyramid, plans,
                        has_outliers ? list_outliers(work, batch, plans, has_clusters) : Lists<Outliers>{}};
  const Clusters clusters(work, batch.maps(), pyramid, planner.least_cluster_level);
  const int64_t size = batch.maps() * targets.capacity;
  const Lists<Targets> pulls{{work, batch, targets, has_cells}, work.take<Real>(size), work.take<Real>(size)};

  with_exponent(r, [&](auto power) {
    if constexpr (kIsFloat32) {
      if (has_cells) gather_moments(device, sources, r);
      if (has_clusters) sum_at_clusters(device, sources, clusters, pulls, power);
    }
    add_means(loss, sources, run_sums, clusters, pulls, weight, power);
    if (!batch.gradient) return;

    if constexpr (kIsFloat32) {
      if (has_clusters) weigh_clusters(device, sources, clusters, pulls, power);
      if (has_cells) spread_fields(device, sources, pulls, power);
      if (has_cells) pull_calm_pixels(device, sources, pulls, r, power);
    }
    if (has_outliers) pull_outliers(device, sources, clusters, pulls, power);
    pull_all_pixels(device, sources, first_term, pulls, power);
  });
}

}  // namespace GEOSKEL_KERNELS
