// The weighted Hausdorff distance's second term with a generalized mean of exponent -r in place of the
// minimum.
//
// Summed directly, it costs pixels x targets. Here the background is summed through a pyramid of cells
// (plan.cuh says why that is accurate), and only the pixels near a target, and those unlike the background,
// are summed one by one.
#pragma once

#include "weighted_hausdorff/soft_minimum/backward.cuh"
#include "weighted_hausdorff/soft_minimum/exponents.cuh"
#include "weighted_hausdorff/soft_minimum/forward.cuh"

namespace GEOSKEL_KERNELS {

inline void add_soft_minimum(Loss& loss, Batch batch, Real weight, PointLists targets, double r, Real eps) {
  Workspace& work = loss.work;
  const Pyramid pyramid = make_pyramid(work, batch, r);
  const Plan* plans = make_plans(work, batch, pyramid, r, eps);
  const Sources sources{batch, pyramid, plans, list_outliers(work, batch, plans)};
  gather_moments(work.device, sources, r);

  const int64_t size = batch.gradient ? batch.maps() * targets.capacity : 0;
  const Pulls pulls{targets, work.take<Real>(size), work.take<Real>(size)};
  const auto run = [&](auto power) {
    add_means(loss, sources, pulls, weight, power);
    if (!batch.gradient) return;
    pull_outliers(work.device, sources, pulls, power);
    if constexpr (kIsFloat32) {
      if (pyramid.levels == 0) return;
      const Boxes boxes = box_targets(work, batch, targets);
      spread_fields(work.device, sources, pulls, boxes, power);
      pull_calm_pixels(work.device, sources, pulls, boxes, r, power);
    }
  };
  if (r == 1)
    run(FirstPower());
  else if (r == 9)
    run(NinthPower());
  else
    run(AnyExponent{{}, Power::of(r)});
}

}  // namespace GEOSKEL_KERNELS
