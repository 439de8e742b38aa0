// The mean of the probabilities times the target's signed distance.
#pragma once

#include "core/loss.cuh"
#include "distance_transform/distance_transform.cuh"

namespace GEOSKEL_KERNELS {

inline void add_boundary(Loss& loss) {
  const Batch batch = loss.begin_term();
  const Real* distances = distances_to(loss.work, loss.labels(), /*is_signed=*/true);
  Real* parts = loss.parts(batch.runs());
  launch(loss.call.device, batch.maps(), batch.runs(), [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    const Real diagonal = map.info.diagonal(), share = map.info.per_pixel();
    Reals sum{};
    map.each_pixel(task.index, [&](Span at, const Pixels& pixels) {
      // An empty or a full target is infinitely far, and counts as a diagonal away.
      Reals level = min(max(load(distances + task.map * map.pixels, at), -diagonal), diagonal) * share;
      sum += level * pixels.p;
      map.write_gradient(at, level * pixels.slope);
    });
    store_once(parts + task.flat, lane_sum(sum));
  });
}

}  // namespace GEOSKEL_KERNELS
