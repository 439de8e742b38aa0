// A map with few targets takes the plain sum, with the lanes across its pixels. Its passes meet every distance, so
// they do the first term's work too.
#pragma once

#include "weighted_hausdorff/first_term.cuh"
#include "weighted_hausdorff/run_positions.cuh"
#include "weighted_hausdorff/soft_minimum/exponents.cuh"
#include "weighted_hausdorff/soft_minimum/sources.cuh"

namespace GEOSKEL_KERNELS {

// Several spans at a time, whose long chains of arithmetic can overlap.
struct SomePixels {
  static constexpr int kSpans = 4;
  Pixels pixels[kSpans];
  Vec3<Reals> positions[kSpans];
  Reals nearest[kSpans], distances[kSpans];  // to the targets met so far, and to the latest

  template <class Body>
  __device__ static void each_index(Body body) {
    GEOSKEL_UNROLL
    for (int i = 0; i < kSpans; ++i) body(i);
  }

  __device__ SomePixels(const Map& map, const RunPositions& run, int first) {
    each_index([&](int i) { pixels[i] = map.read(span(first + i * kLanes, map.pixels)); });
    each_index([&](int i) { positions[i] = run.of(span(first + i * kLanes)), nearest[i] = reals(kInfinity); });
  }

  __device__ void meet(const Points& targets, int target, const Metric& metric) {
    each_index([&](int i) {
      distances[i] = metric.distance(positions[i], targets[target]);
      nearest[i] = min(distances[i], nearest[i]);
    });
  }
};

// Calls body(map, first pixel, some pixels) along a run.
template <class Body>
__device__ inline void walk_run(const Map& any_map, Shape shape, int run, Body body) {
  const RunPositions positions(shape, run);
  any_map.specialised([&](const Map& map) {
    for (int first = run * kRun; first < min((run + 1) * kRun, map.pixels); first += SomePixels::kSpans * kLanes)
      body(map, first, SomePixels(map, positions, first));
  });
}

// For each map and run: kFewTargets scales, then as many sums.
struct RunSums {
  Real* values;
  int runs;

  __device__ Real* scales(int64_t map, int run) const { return values + (map * runs + run) * 2 * kFewTargets; }
  __device__ Real* sums(int64_t map, int run) const { return scales(map, run) + kFewTargets; }
};

template <class Exponent>
void sum_runs(const Device& device, Batch batch, FirstTerm first_term, PointLists targets, Real eps, Exponent power,
              RunSums result) {
  launch(device, batch.maps(), batch.runs(), 2 * kFewTargets * kLanes, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    if (!first_term.is_fused(map.info)) return;
    const Metric metric = Metric::of(map.info, eps);
    const Points points = targets.of(task.map);

    // Each target's sum waits in the scratch between batches of pixels. A run is too short to need compensation.
    using Sum = ScaledSum<Exponent>;
    Real *scales = task.scratch, *totals = scales + kFewTargets * kLanes;
    const auto keep = [&](int target, const Sum& sum) {
      store(scales, span(target * kLanes), sum.scale), store(totals, span(target * kLanes), sum.total.sum);
    };
    const auto kept = [&](int target) {
      return Sum{power, load(scales, span(target * kLanes)), {load(totals, span(target * kLanes))}};
    };
    for (int target = 0; target < points.count; ++target) keep(target, Sum{power});

    InputCheck check;
    Reals mass{}, moment{};
    walk_run(map, batch.shape(), task.index, [&](const Map&, int, SomePixels some) {
      for (int target = 0; target < points.count; ++target) {
        some.meet(points, target, metric);
        Sum sum = kept(target);
        sum.template add<SomePixels::kSpans>([&](int i) {
          const Pixels& pixels = some.pixels[i];
          return (pixels.counted ? pixels.rest + metric.eps : reals(Exponent::kAbsent)) + pixels.p * some.distances[i];
        });
        keep(target, sum);
      }
      some.each_index([&](int i) {
        check.see(some.pixels[i]);
        mass += some.pixels[i].p, moment += some.pixels[i].p * some.nearest[i];
      });
    });
    check.report(map);
    first_term.store_run(task, mass, moment * map.info.diagonal());

    for (int target = 0; target < points.count; ++target) {
      Sum sum = kept(target);
      sum.lower_scale(reals(lane_min(sum.scale)));
      store_once(result.scales(task.map, task.index) + target, first_lane(sum.scale));
      store_once(result.sums(task.map, task.index) + target, lane_sum(sum.total.sum));
    }
  });
}

inline RunSums sum_runs(Workspace& work, Batch batch, FirstTerm first_term, PointLists targets, double r, Real eps) {
  const RunSums result{work.take<Real>(batch.maps() * batch.runs() * 2 * kFewTargets), batch.runs()};
  with_exponent(r, [&](auto power) { sum_runs(work.device, batch, first_term, targets, eps, power, result); });
  return result;
}

template <class Exponent>
void pull_all_pixels(const Device& device, Sources sources, FirstTerm first_term, Lists<Targets> pulls,
                     Exponent power) {
  const Batch batch = sources.batch;
  launch(device, batch.maps(), batch.runs(), [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    if (!first_term.is_fused(map.info)) return;
    const Metric metric = sources.plans[task.map];
    const Targets targets = pulls.of(task.map);
    const FirstTerm::Line derivative = first_term.derivatives[task.map];
    const Real diagonal = map.info.diagonal();

    walk_run(map, batch.shape(), task.index, [&](const Map& map, int first, SomePixels some) {
      Reals pull[SomePixels::kSpans] = {};
      for (int target = 0; target < targets.points.count; ++target) {
        some.meet(targets.points, target, metric);
        some.each_index([&](int i) {
          pull[i] += pull_of_target(targets.scales[target], targets.weights[target], some.distances[i],
                                    some.pixels[i].p, some.pixels[i].rest + metric.eps, power);
        });
      }
      some.each_index([&](int i) {
        const Reals by_p = derivative.at(some.nearest[i] * diagonal) - pull[i];
        map.write_gradient(span(first + i * kLanes, map.pixels),
                           some.pixels[i].counted ? by_p * some.pixels[i].slope : reals(0));
      });
    });
  });
}

}  // namespace GEOSKEL_KERNELS
