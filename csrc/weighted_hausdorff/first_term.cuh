// The weighted Hausdorff distance's first term: the mean distance to the target, weighted by probability.
#pragma once

#include "core/loss.cuh"

namespace GEOSKEL_KERNELS {

// Also the pass that checks the input and starts the gradient, so it runs even with no weight and null `distances`.
inline void add_first_term(Loss& loss, Batch batch, Real weight, const Real* distances, Real eps) {
  const int64_t maps = batch.maps();
  const int runs = batch.runs();
  const Device& device = loss.call.device;
  const auto distance = [=] __device__(int64_t number, const Map& map, Span at) {
    return distances && map.info.on ? load(distances + number * map.pixels, at) : reals(0);
  };

  Real *masses = loss.work.take<Real>(maps * runs), *moments = loss.work.take<Real>(maps * runs);
  launch(device, maps, runs, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    Reals mass{}, moment{};
    map.each_pixel(task.index, [&](Span at, const Pixels& pixels) {
      mass += pixels.p;
      moment += pixels.p * distance(task.map, map, at);
    });
    store_once(masses + task.flat, lane_sum(mass));
    store_once(moments + task.flat, lane_sum(moment));
  });

  // The derivative by p is scale * (distance - mean).
  Real* values = loss.parts(1);
  Real *scales = loss.work.take<Real>(2 * maps), *means = scales + maps;
  launch(device, maps, 1, [=] __device__(Task task) {
    const MapInfo& info = batch.labels.info[task.map];
    const Real mass = sum_of(masses + task.map * runs, runs),
               mean = sum_of(moments + task.map * runs, runs) / (mass + eps);
    const Real if_empty = info.diagonal() * info.per_pixel();  // with no target, the loss is the diagonal times mean(p)
    store_once(values + task.map, weight * (info.on ? mean : if_empty * mass));
    store_once(scales + task.map, info.on ? weight / (mass + eps) : weight);
    store_once(means + task.map, info.on ? mean : -if_empty);
  });

  if (!batch.gradient) return;
  launch(device, maps, runs, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    const Real scale = scales[task.map], mean = means[task.map];
    map.specialised([&](const Map& map) {
      each_span_of_run(task.index, map.pixels, [&](Span at) {
        map.write_gradient(at, scale * (distance(task.map, map, at) - mean) * map.read(at).slope);
      });
    });
  });
}

}  // namespace GEOSKEL_KERNELS
