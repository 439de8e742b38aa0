// The mean squared error, weighted by each pixel's distance to the target's outline and to the prediction's.
#pragma once

#include "core/loss.cuh"
#include "distance_transform/distance_transform.cuh"

namespace GEOSKEL_KERNELS {

inline Labels label_prediction(Workspace& work, Batch batch) {
  Labels predicted = batch.labels;
  predicted.bytes = work.take<uint8_t>(batch.maps() * batch.shape().pixels());
  launch(work.device, batch.maps(), batch.runs(), [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    const Real half = map.raw_at(Real(0.5));
    each_span_of_run(task.index, map.pixels, [&](Span at) {
      const Pixels pixels = map.read(at);
      store(predicted.of(task.map), at, pixels.raw > half ? ints(kOn) : pixels.counted ? ints(kOff) : ints(kIgnored));
    });
  });
  return predicted;
}

inline void add_hausdorff_dt(Loss& loss, double alpha) {
  const Batch batch = loss.begin_term();
  const Real* to_target = distances_to(loss.work, loss.labels(), /*is_signed=*/true);
  const Real* to_prediction = distances_to(loss.work, label_prediction(loss.work, batch), /*is_signed=*/true);
  const Power power = Power::of(alpha);
  Real* parts = loss.parts(batch.runs());
  launch(loss.call.device, batch.maps(), batch.runs(), [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    const Real diagonal = map.info.diagonal(), share = map.info.per_pixel();
    Reals sum{};
    map.each_pixel(task.index, [&](Span at, const Pixels& pixels) {
      // A target without an outline counts as a diagonal away, and a prediction without one adds nothing.
      Reals target = min(abs(load(to_target + task.map * map.pixels, at)), diagonal);
      Reals own = abs(load(to_prediction + task.map * map.pixels, at));
      Reals weight = (power(target) + power(own <= diagonal ? own : reals(0))) * share;
      Reals error = pixels.on ? -pixels.rest : pixels.p;
      Reals weighted = error != 0 ? weight * error : error;  // a high power can overflow
      sum += weighted * error;
      map.write_gradient(at, 2 * weighted * pixels.slope);
    });
    store_once(parts + task.flat, lane_sum(sum));
  });
}

}  // namespace GEOSKEL_KERNELS
