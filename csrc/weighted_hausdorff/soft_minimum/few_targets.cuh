// A map with few targets takes the plain sum, with the lanes across its pixels. Its passes meet every distance, so
// they do the first term's work too.
#pragma once

#include "weighted_hausdorff/first_term.cuh"
#include "weighted_hausdorff/soft_minimum/exponents.cuh"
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
void sum_runs(const Device& device, Batch batch, FirstTerm first_term, PointLists targets, Real eps, Exponent power,
              RunSums result) {
  constexpr int kBatch = 4;
  launch(device, batch.maps(), batch.runs(), 6 * kRun, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    if (!first_term.is_fused(map.info)) return;
    const Metric metric = Metric::of(map.info, eps);
    const Points points = targets.of(task.map);
    const RunPositions positions(batch.shape(), task.index);
    const int first = task.index * kRun;
    const int size = min(kRun, ceil_div(map.pixels - first, kBatch * kLanes) * kBatch * kLanes);
    Real *p = task.scratch, *s = p + kRun, *nearest = s + kRun;
    const Points staged{batch.shape().is_deep() ? p + 3 * kRun : nullptr, p + 4 * kRun, p + 5 * kRun, size};
    InputCheck check;
    map.specialised([&](const Map& map) {
      for (int i = 0; i < size; i += kLanes) {
        const Pixels pixels = map.read(span(first + i, map.pixels));
        const Vec3<Reals> position = positions.of(span(first + i));
        check.see(pixels);
        store(p, span(i), pixels.p);
        store(s, span(i), pixels.counted ? pixels.rest + metric.eps : reals(Exponent::kAbsent));
        if (staged.z) store(staged.z, span(i), position.z);
        store(staged.y, span(i), position.y), store(staged.x, span(i), position.x);
      }
    });
    check.report(map);

    for (int target = 0; target < points.count; ++target) {
      const Vec3<Real> point = points[target];
      ScaledSum<Exponent> sum{power};
      for (int i = 0; i < size; i += kBatch * kLanes)
        sum.template add<kBatch>([&](int part) {
          const Span at = span(i + part * kLanes);
          const Reals d = metric.distance(staged.load_span(at), point, points.z);
          store(nearest, at, target ? min(d, load(nearest, at)) : d);
          return load(s, at) + load(p, at) * d;
        });
      sum.lower_scale(reals(lane_min(sum.scale)));
      store_once(result.scales(task.map, task.index) + target, first_lane(sum.scale));
      store_once(result.sums(task.map, task.index) + target, lane_sum(sum.total.sum));
    }

    Reals mass{}, moment{};
    for (int i = 0; i < size; i += kLanes)
      mass += load(p, span(i)), moment += load(p, span(i)) * load(nearest, span(i));
    first_term.store_run(task, mass, moment * map.info.diagonal());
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
    const RunPositions positions(batch.shape(), task.index);
    map.specialised([&](const Map& map) {
      each_span_of_run(task.index, map.pixels, [&](Span at) {
        const Pixels pixels = map.read(at);
        const Vec3<Reals> position = positions.of(at);
        Reals nearest = reals(kInfinity), pull{};
        for (int i = 0; i < targets.points.count; ++i) {
          const Reals d = metric.distance(position, targets.points[i], targets.points.z);
          nearest = min(d, nearest);
          pull += pull_of_target(targets.scales[i], targets.weights[i], d, pixels.p, pixels.rest + metric.eps, power);
        }
        map.write_gradient(at, pixels.counted ? (derivative.at(nearest * diagonal) - pull) * pixels.slope : reals(0));
      });
    });
  });
}

}  // namespace GEOSKEL_KERNELS
