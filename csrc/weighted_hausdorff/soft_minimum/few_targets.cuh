// A map with few targets takes the plain sum, with the lanes across its pixels.
#pragma once

#include "weighted_hausdorff/soft_minimum/sources.cuh"

namespace GEOSKEL_KERNELS {

// A pixel's position from its index. Counting from the run's first row keeps the dividends small.
class RunPositions {
 public:
  __device__ RunPositions(Shape shape, int run)
      : shape_(shape), row_(run * kRun / shape.width), z_(row_ / shape.height), y_(row_ % shape.height) {}

  __device__ Vec3<Reals> of(Span at) const {
    const Ints column = at.index() - row_ * shape_.width, rows = quotient(column, shape_.width);
    const Ints planes = shape_.is_deep() ? quotient(y_ + rows, shape_.height) : Ints{};
    const Ints y = shape_.is_deep() ? y_ + rows - planes * shape_.height : y_ + rows;
    return {convert<Real>(z_ + planes), convert<Real>(y), convert<Real>(column - rows * shape_.width)};
  }

 private:
  Shape shape_;
  int row_, z_, y_;
};

// For each map and run: kFewTargets scales, then as many sums.
struct RunSums {
  Real* values;
  int runs;

  __device__ Real* scales(int64_t map, int run) const { return values + (map * runs + run) * 2 * kFewTargets; }
  __device__ Real* sums(int64_t map, int run) const { return scales(map, run) + kFewTargets; }
};

template <class Exponent>
RunSums sum_runs(Workspace& work, Sources sources, PointLists targets, Exponent power) {
  constexpr int kBatch = 4;
  const Batch batch = sources.batch;
  const RunSums result{work.take<Real>(batch.maps() * batch.runs() * 2 * kFewTargets), batch.runs()};
  launch(work.device, batch.maps(), batch.runs(), 5 * kRun, [=] __device__(Task task) {
    const Plan plan = sources.plans[task.map];
    const Points points = targets.of(task.map);
    if (!plan.has_few_targets || points.count == 0) return;
    const Map map = batch.map(task.map);
    const RunPositions positions(batch.shape(), task.index);
    const int first = task.index * kRun,
              size = min(kRun, ceil_div(map.pixels - first, kBatch * kLanes) * kBatch * kLanes);
    Real *p = task.scratch, *s = p + kRun;
    const Points staged{batch.shape().is_deep() ? s + kRun : nullptr, s + 2 * kRun, s + 3 * kRun, size};
    map.specialised([&](const Map& map) {
      for (int i = 0; i < size; i += kLanes) {
        const Pixels pixels = map.read(span(first + i, map.pixels));
        const Vec3<Reals> position = positions.of(span(first + i));
        store(p, span(i), pixels.p);
        store(s, span(i), pixels.counted ? pixels.rest + plan.eps : reals(Exponent::kAbsent));
        if (staged.z) store(staged.z, span(i), position.z);
        store(staged.y, span(i), position.y), store(staged.x, span(i), position.x);
      }
    });

    for (int target = 0; target < points.count; ++target) {
      const Vec3<Real> point = points[target];
      ScaledSum<Exponent> sum{power};
      for (int i = 0; i < size; i += kBatch * kLanes)
        sum.template add<kBatch>([&](int part) {
          const Span at = span(i + part * kLanes);
          return load(s, at) + load(p, at) * plan.distance(staged.load_span(at), point, points.z);
        });
      sum.lower_scale(reals(lane_min(sum.scale)));
      store_once(result.scales(task.map, task.index) + target, first_lane(sum.scale));
      store_once(result.sums(task.map, task.index) + target, lane_sum(sum.total.sum));
    }
  });
  return result;
}

template <class Exponent>
void pull_all_pixels(const Device& device, Sources sources, Lists<Targets> pulls, Exponent power) {
  const Batch batch = sources.batch;
  launch(device, batch.maps(), batch.runs(), [=] __device__(Task task) {
    const Plan plan = sources.plans[task.map];
    const Targets targets = pulls.of(task.map);
    if (!plan.has_few_targets || targets.points.count == 0) return;
    const Map map = batch.map(task.map);
    const RunPositions positions(batch.shape(), task.index);
    map.specialised([&](const Map& map) {
      each_span_of_run(task.index, map.pixels, [&](Span at) {
        const Pixels pixels = map.read(at);
        const Reals pull = pull_of_targets(targets, plan, positions.of(at), pixels.p, pixels.rest + plan.eps, power);
        map.add_gradient(at, pixels.counted ? -pull * pixels.slope : reals(0));
      });
    });
  });
}

}  // namespace GEOSKEL_KERNELS
