// The weighted Hausdorff distance's first term: the mean distance to the target, weighted by probability.
#pragma once

#include "core/loss.cuh"

namespace GEOSKEL_KERNELS {

struct FirstTerm {
  // The derivative by p is scale * (distance - mean).
  struct Line {
    Real scale, mean;
    __device__ Reals at(Reals distance) const { return scale * (distance - mean); }
  };

  // A map with 1 to this many targets is left to the second term's passes, which meet every distance anyway.
  int fused_targets;
  Real *masses, *moments;  // for each run, the sums of p and of p * distance
  Line* derivatives;       // for each map

  FirstTerm(Workspace& work, Batch batch, int fused_targets)
      : fused_targets(fused_targets),
        masses(work.take<Real>(batch.maps() * batch.runs())),
        moments(work.take<Real>(batch.maps() * batch.runs())),
        derivatives(work.take<Line>(batch.maps())) {}

  __device__ bool is_fused(const MapInfo& info) const { return info.on > 0 && info.on <= fused_targets; }

  __device__ void store_run(const Task& task, Reals mass, Reals moment) const {
    store_once(masses + task.flat, lane_sum(mass));
    store_once(moments + task.flat, lane_sum(moment));
  }
};

// Also the pass that checks the input and starts the gradient, so it runs even with no weight and null `distances`.
// The fused maps' runs must be stored already.
inline void add_first_term(Loss& loss, Batch batch, FirstTerm term, Real weight, const Real* distances, Real eps) {
  const int64_t maps = batch.maps();
  const int runs = batch.runs();
  const Device& device = loss.call.device;
  const auto distance = [=] __device__(int64_t number, const Map& map, Span at) {
    return distances && map.info.on ? load(distances + number * map.pixels, at) : reals(0);
  };

  launch(device, maps, runs, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    if (term.is_fused(map.info)) return;
    Reals mass{}, moment{};
    map.each_pixel(task.index, [&](Span at, const Pixels& pixels) {
      mass += pixels.p;
      moment += pixels.p * distance(task.map, map, at);
    });
    term.store_run(task, mass, moment);
  });

  Real* values = loss.parts(1);
  launch(device, maps, 1, [=] __device__(Task task) {
    const MapInfo& info = batch.labels.info[task.map];
    const Real mass = sum_of(term.masses + task.map * runs, runs);
    const Real mean = sum_of(term.moments + task.map * runs, runs) / (mass + eps);
    const Real if_empty = info.diagonal() * info.per_pixel();  // with no target, the loss is the diagonal times mean(p)
    store_once(values + task.map, weight * (info.on ? mean : if_empty * mass));
    store_once(term.derivatives + task.map, {info.on ? weight / (mass + eps) : weight, info.on ? mean : -if_empty});
  });

  if (!batch.gradient) return;
  launch(device, maps, runs, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    if (term.is_fused(map.info)) return;
    const FirstTerm::Line derivative = term.derivatives[task.map];
    map.specialised([&](const Map& map) {
      each_span_of_run(task.index, map.pixels, [&](Span at) {
        map.write_gradient(at, derivative.at(distance(task.map, map, at)) * map.read(at).slope);
      });
    });
  });
}

}  // namespace GEOSKEL_KERNELS
