// The mean of the probabilities times the target's signed distance.
#include "core/loss.cuh"
#include "distance_transform/distance_transform.cuh"

namespace GEOSKEL_KERNELS {

struct Boundary {
  Batch batch;
  const Real* distances;
  Real* parts;

  Tasks tasks() const { return {batch.runs()}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    const Real diagonal = map.info.diagonal, share = map.info.per_pixel;
    const auto fetch = [&](Span at) { return load(distances + task.map * map.pixels, at); };
    Reals sum{};
    map.each_checked_pixel(task.index, fetch, [&](Span at, const Pixels& pixels, Reals distance) {
      // An empty or a full target is infinitely far, and counts as a diagonal away.
      const Reals level = min(max(distance, -diagonal), diagonal) * share;
      sum += level * pixels.p;
      map.write_gradient(at, level * pixels.slope);
    });
    store_once(parts + task.flat, lane_sum(sum));
  }
};

}  // namespace GEOSKEL_KERNELS

template <>
void geoskel::Kernels<geoskel::Real>::boundary_loss(const LossCall& call) {
  compute_loss(call, [](Loss& loss) {
    const Batch batch = loss.begin_term();
    const Boundary boundary{batch, distances_to(loss.work, loss.labels(), /*is_signed=*/true),
                            loss.parts(batch.runs())};
    launch(loss.queue, boundary, loss.add_up());
  });
}
