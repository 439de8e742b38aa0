// A map with few targets takes the direct sum, with the lanes across its pixels. Its passes meet every distance, so
// they do the first term's work too.
#pragma once

#include "weighted_hausdorff/first_term.cuh"
#include "weighted_hausdorff/soft_minimum/direct.cuh"

namespace GEOSKEL_KERNELS {

// Several spans at a time, whose long chains of arithmetic can overlap.
struct SomePixels {
  static constexpr int kSpans = 4;
  Several<Pixels, kSpans> pixels;
  Several<Vec3<Reals>, kSpans> positions;
  Several<Reals, kSpans> nearest;  // of the targets met so far

  __device__ SomePixels(const Map& map, const RunPositions& run, int first)
      : pixels(map.read_several<kSpans>([&](int i) { return span(first + i * kLanes, map.pixels); })) {
    unrolled<kSpans>([&](int i) { positions[i] = run.of(span(first + i * kLanes)), nearest[i] = reals(kInfinity); });
  }

  __device__ Several<Reals, kSpans> meet(Vec3<Real> target, const Metric& metric) {
    const auto d = metric.distances<kSpans>([&](int i) { return positions[i]; }, [&](int) { return target; });
    unrolled<kSpans>([&](int i) { nearest[i] = min(d[i], nearest[i]); });
    return d;
  }
};

// Calls body(first pixel, some pixels) along a run.
template <class Body>
__device__ inline void walk_run(const Map& map, Shape shape, int run, Body body) {
  const RunPositions positions(shape, run);
  const int end = end_of_run(run, map.pixels);
  GEOSKEL_NO_UNROLL
  for (int first = run * kRun; first < end; first += SomePixels::kSpans * kLanes)
    body(first, SomePixels(map, positions, first));
}

// For each map and run: kFewTargets scales, then as many sums.
struct RunSums {
  Real* values;
  int runs;

  __device__ Real* scales(int64_t map, int run) const { return values + (map * runs + run) * 2 * kFewTargets; }
  __device__ Real* sums(int64_t map, int run) const { return scales(map, run) + kFewTargets; }
};

template <class Exponent>
struct SumFewTargets : FirstTerm {
  static constexpr int kRegisters = 80;

  RunSums result;
  Exponent power;

  Tasks tasks() const { return {batch.runs(), kFewTargets * (kLanes + 1)}; }

  __device__ void operator()(const Task& task) const {
    using Sum = ScaledSum<Exponent>;
    const Map map = batch.map(task.map);
    if (!is_fused(map.info)) return;
    const Metric metric = Metric::of(map.info, eps);
    const Points points = lists.of(task.map);

    // Each target's sum waits in the scratch between batches of pixels. A run is too short to need compensation.
    Real *totals = task.scratch, *scales = totals + kFewTargets * kLanes;
    const auto keep = [&](int target, const Sum& sum) {
      if (!Sum::kIsHarmonic) sync_lanes(), store_once(scales + target, first_lane(sum.scale)), sync_lanes();
      store(totals, span(target * kLanes), sum.total.sum);
    };
    const auto kept = [&](int target) {
      return Sum{power, reals(Sum::kIsHarmonic ? 1 : scales[target]), {load(totals, span(target * kLanes))}};
    };
    for (int target = 0; target < points.count; ++target) keep(target, Sum{power});

    InputCheck check;
    Reals mass{}, moment{};
    walk_run(map, batch.shape(), task.index, [&](int, SomePixels some) {
      GEOSKEL_NO_UNROLL
      for (int target = 0; target < points.count; ++target) {
        const auto d = some.meet(points[target], metric);
        Sum sum = kept(target);
        sum.template add</*kSharesScale=*/true>(several<SomePixels::kSpans>([&](int i) {
          const Pixels& pixels = some.pixels[i];
          return (pixels.counted ? pixels.rest + metric.eps : reals(Sum::kAbsent)) + pixels.p * d[i];
        }));
        keep(target, sum);
      }
      unrolled<SomePixels::kSpans>([&](int i) {
        check.see(some.pixels[i]);
        mass += some.pixels[i].p, moment += some.pixels[i].p * some.nearest[i];
      });
    });
    check.report(map);
    store_run(task, mass, moment * map.info.diagonal);

    for (int target = 0; target < points.count; ++target) {
      const Sum sum = kept(target);
      store_once(result.scales(task.map, task.index) + target, first_lane(sum.scale));
      store_once(result.sums(task.map, task.index) + target, lane_sum(sum.total.sum));
    }
  }
};

template <class Exponent>
struct WriteFewTargetsGradient : FirstTerm {
  static constexpr int kRegisters = 80;

  Lists<WeightedTargets> weighted;
  Exponent power;

  Tasks tasks() const { return {batch.gradient ? batch.runs() : 0}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    if (!is_fused(map.info)) return;
    const Metric metric = Metric::of(map.info, eps);
    const WeightedTargets targets = weighted.of(task.map);
    const Line derivative = derivatives[task.map];
    const Real diagonal = map.info.diagonal;

    walk_run(map, batch.shape(), task.index, [&](int first, SomePixels some) {
      Several<Reals, SomePixels::kSpans> sums{};
      GEOSKEL_NO_UNROLL
      for (int target = 0; target < targets.points.count; ++target) {
        const Real scale = targets.scales[target], weight = targets.weights[target];
        const auto d = some.meet(targets.points[target], metric);
        unrolled<SomePixels::kSpans>([&](int i) {
          sums[i] += descent(scale, weight, d[i], some.pixels[i].p, some.pixels[i].rest + metric.eps, power);
        });
      }
      unrolled<SomePixels::kSpans>([&](int i) {
        const Reals by_p = derivative.at(some.nearest[i] * diagonal) - sums[i];
        map.write_gradient(span(first + i * kLanes, map.pixels),
                           some.pixels[i].counted ? by_p * some.pixels[i].slope : reals(0));
      });
    });
  }
};

}  // namespace GEOSKEL_KERNELS
