// The weighted Hausdorff distance's first term: the mean distance to the target, weighted by probability. Its passes
// also check the input and start the gradient, so they run even if it has no weight.
#pragma once

#include "primitives/run_positions.cuh"
#include "weighted_hausdorff/targets.cuh"

namespace GEOSKEL_KERNELS {

struct FirstTerm {
  // The derivative by p is scale * (distance - mean).
  struct Line {
    Real scale, mean;
    __device__ Reals at(Reals distance) const { return scale * (distance - mean); }
  };

  Batch batch;
  PointLists lists;
  Real* distances;
  int least_measured;
  // A map with 1 to this many targets is left to the second term's passes, which meet every distance anyway.
  int fused_targets;
  Real weight, eps;
  Real *masses, *moments;  // for each run, the sums of p and of p * distance
  Real* values;
  Line* derivatives;  // for each map

  FirstTerm(Loss& loss, const Batch& batch, const Targets& targets, const HausdorffOptions& options)
      : batch(batch),
        lists(targets.boxed.lists),
        distances(targets.distances),
        least_measured(targets.least_measured),
        fused_targets(targets.second_term == SecondTerm::kSoft ? kFewTargets : 0),
        weight(Real(options.first)),
        eps(Real(options.eps)),
        masses(loss.work.take<Real>(batch.maps() * batch.runs())),
        moments(loss.work.take<Real>(batch.maps() * batch.runs())),
        values(loss.parts(1)),
        derivatives(loss.work.take<Line>(batch.maps())) {}

  __device__ bool is_fused(const MapInfo& info) const { return info.on > 0 && info.on <= fused_targets; }
  __device__ Real* distances_of(int64_t number, const Map& map) const {
    return distances && map.info.on ? distances + number * map.pixels : nullptr;
  }

  __device__ void store_run(const Task& task, Reals mass, Reals moment) const {
    store_once(masses + task.flat, lane_sum(mass));
    store_once(moments + task.flat, lane_sum(moment));
  }
};

struct SumFirstTerm : FirstTerm {
  Tasks tasks() const { return {batch.runs()}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    if (is_fused(map.info)) return;
    Real* own = distances_of(task.map, map);
    if (own && map.info.on < least_measured) try_each_target(task, map, own);
    Reals mass{}, moment{};
    map.each_checked_pixel(
        task.index, [&](Span at) { return own ? load(own, at) : reals(0); },
        [&](Span, const Pixels& pixels, Reals distance) { mass += pixels.p, moment += pixels.p * distance; });
    store_run(task, mass, moment);
  }

  __device__ void try_each_target(const Task& task, const Map& map, Real* own) const {
    const Points points = lists.of(task.map);
    const Vec3<Real> spacing = map.info.spacing;
    const RunPositions positions(batch.shape(), task.index);
    each_span_of_run(task.index, map.pixels, [&](Span at) {
      const Vec3<Reals> pixel = positions.of(at);
      Reals least = reals(kInfinity);
      GEOSKEL_NO_UNROLL
      for (int i = 0; i < points.count; ++i)
        least =
            min(squared_length(spacing, pixel.z - points[i].z, pixel.y - points[i].y, pixel.x - points[i].x), least);
      store(own, at, sqrt(least));
    });
  }

  __device__ void finish(const Task& task) const {
    const MapInfo& info = batch.labels.info[task.map];
    const int runs = batch.runs();
    const Real mass = sum_of(task, masses + task.map * runs, runs);
    const Real mean = sum_of(task, moments + task.map * runs, runs) / (mass + eps);
    const Real if_empty = info.diagonal * info.per_pixel;  // with no target, the loss is the diagonal times mean(p)
    if (task.member.rank != 0) return;
    store_once(values + task.map, weight * (info.on ? mean : if_empty * mass));
    store_once(derivatives + task.map, {info.on ? weight / (mass + eps) : weight, info.on ? mean : -if_empty});
  }
};

struct WriteFirstGradient : FirstTerm {
  Tasks tasks() const { return {batch.gradient ? batch.runs() : 0}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    if (is_fused(map.info)) return;
    const Line derivative = derivatives[task.map];
    const Real* own = distances_of(task.map, map);
    map.each_pixel(
        task.index, [&](Span at) { return own ? load(own, at) : reals(0); },
        [&](Span at, const Pixels& pixels, Reals distance) {
          map.write_gradient(at, derivative.at(distance) * pixels.slope);
        });
  }
};

}  // namespace GEOSKEL_KERNELS
