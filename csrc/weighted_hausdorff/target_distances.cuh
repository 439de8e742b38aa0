// Each pixel's distance to the nearest target, by the quickest way for its map.
#pragma once

#include "distance_transform/distance_transform.cuh"
#include "weighted_hausdorff/point_distances.cuh"
#include "weighted_hausdorff/run_positions.cuh"

namespace GEOSKEL_KERNELS {

constexpr int kMostTried = 8;  // so few targets are simply tried at every pixel

inline void try_each_target(const Device& device, Batch batch, PointLists targets, int least_targets, Real* distances) {
  launch(device, batch.maps(), batch.runs(), [=] __device__(Task task) {
    const Points points = targets.of(task.map);
    if (points.count < least_targets || points.count > kMostTried) return;
    const Vec3<Real> spacing = batch.labels.info[task.map].spacing;
    const RunPositions positions(batch.shape(), task.index);
    each_span_of_run(task.index, batch.shape().pixels(), [&](Span at) {
      const Vec3<Reals> pixel = positions.of(at);
      Reals least = reals(kInfinity);
      for (int i = 0; i < points.count; ++i)
        least =
            min(squared_length(spacing, pixel.z - points[i].z, pixel.y - points[i].y, pixel.x - points[i].x), least);
      store(distances + task.map * batch.shape().pixels(), at, sqrt(least));
    });
  });
}

// Maps with fewer than `least_targets`, which must be 1 or more, are left unwritten. Target pixels need not be listed.
inline Real* distances_to_targets(Workspace& work, Batch batch, PointLists targets, bool are_pixels,
                                  int least_targets) {
  Real* distances = work.take<Real>(batch.maps() * batch.shape().pixels());
  if (targets.counts && least_targets <= kMostTried) {
    try_each_target(work.device, batch, targets, least_targets, distances);
    least_targets = kMostTried + 1;
  }
  if (are_pixels)
    distance_transform(work.device, batch.labels, /*is_signed=*/false, distances, nullptr, least_targets);
  else if (targets.capacity >= least_targets)
    search_near_squares(work, batch, targets, least_targets, distances);
  return distances;
}

}  // namespace GEOSKEL_KERNELS
