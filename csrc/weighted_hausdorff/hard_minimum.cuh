// The weighted Hausdorff distance's second term, with a plain minimum over the pixels.
#pragma once

#include "core/loss.cuh"
#include "weighted_hausdorff/points.cuh"
#include "weighted_hausdorff/search.cuh"

namespace GEOSKEL_KERNELS {

// Each target's best pixel and its distance. Several targets can share a pixel, so one of them, whichever is its last
// `owner`, collects their number and their distances: in fixed point, where the order does not matter.
struct Winners {
  int* pixels;
  Real* distances;
  int* wins;
  int64_t* totals;
  int* owners;  // for each pixel, but only the winners' entries are ever touched
};

inline void add_winners_gradient(const Device& device, Batch batch, PointLists targets, Winners winners, Cost any_cost,
                                 Real weight) {
  const int tasks = tasks_for_list(targets, batch.shape(), kLanes), pixels = batch.shape().pixels();
  const auto ticks_per_unit = [] __device__(const MapInfo& info) {
    return 0x1p61 / (double(info.on) * double(info.diagonal() + info.overhang));
  };

  launch(device, batch.maps(), tasks, [=] __device__(Task task) {
    const double ticks = ticks_per_unit(batch.labels.info[task.map]);
    const int64_t list = task.map * targets.capacity;
    each_group(task, tasks, targets.counts[task.map], kLanes, [&](Span at) {
      const auto tally = [&](Int pixel, Real distance) {
        const int64_t owner = list + winners.owners[task.map * pixels + pixel];
        atomic_add(winners.wins + owner, 1);
        if (distance > 0) atomic_add(winners.totals + owner, int64_t(distance * ticks));
      };
      each_lane(at.active(), tally, load<Int>(winners.pixels + list, at), load(winners.distances + list, at));
    });
  });

  launch(device, batch.maps(), tasks, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    const Cost cost = any_cost.in(map.info);
    const double unit = 1 / ticks_per_unit(map.info);
    const int64_t list = task.map * targets.capacity;
    each_group(task, tasks, map.info.on, kLanes, [&](Span at) {
      const Scattered owned{load<Int>(winners.pixels + list, at), load<Int>(winners.wins + list, at) > 0};
      const Pixels won = map.read(owned);
      const Reals total = convert<Real>(load<double>(winners.totals + list, at) * unit +
                                        load<double>(winners.wins + list, at) * double(cost.offset()));
      const Reals derivative = cost.slope(won.p) * won.slope * (weight / Real(map.info.on)) * total;
      map.add_gradient(owned, max(derivative, -kHuge / 4));
    });
  });
}

inline void add_hard_minimum(Loss& loss, Batch batch, Real weight, PointLists targets, Cost any_cost) {
  // Searches within a task run one after another, so a GPU gives each warp only a few.
  constexpr int kGroup = kIsGpu ? 4 : kLanes;
  Workspace& work = loss.work;
  const Tiling tiling(batch.shape());
  const int64_t maps = batch.maps();
  const int tasks = tasks_for_list(targets, batch.shape(), kGroup);
  const auto confidence = [=] __device__(int64_t, const Map& map, Span at) {
    return any_cost.confidence(map.read(at));
  };
  const Survey peaks = survey(work, batch, tiling, /*least_targets=*/1, -kInfinity, confidence, Larger());
  const int64_t size = batch.gradient ? maps * targets.capacity : 0;
  const Winners winners{work.take<int>(size), work.take<Real>(size), work.take<int>(size), work.take<int64_t>(size),
                        work.take<int>(size ? maps * batch.shape().pixels() : 0)};

  Real* parts = loss.parts(tasks);
  launch(work.device, maps, tasks, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    const Points points = targets.of(task.map);
    const Cost cost = any_cost.in(map.info);
    const Shape shape = tiling.shape;
    const Survey own_peaks{peaks.tiles + task.map * tiling.tile_count(),
                           peaks.blocks + task.map * tiling.block_count()};
    const Vec3<Real> spacing = map.info.spacing;
    const Real half_step = min(min(spacing.y, spacing.x), shape.axes == 3 ? spacing.z : kInfinity) / 2;
    CompensatedSum total;
    each_group(task, tasks, points.count, kGroup, [&](Span at) {
      const Vec3<Reals> point = points.load_span(at), pixel = nearest_pixel(shape, point);
      Ints winner = pixel_index(shape, pixel);
      Reals distance = sqrt(squared_length(spacing, pixel.z - point.z, pixel.y - point.y, pixel.x - point.x));
      Reals best = cost.of(distance, map.read(Scattered{winner, at.active()}));

      // Most targets stop here: no other pixel is nearer than half a step, and even p = 1 there costs more.
      const Mask is_open = at.active() & (best >= cost.bound(reals(half_step), reals(cost.is_blend ? 0 : 1)));
      for (uint32_t bits = ballot(is_open); bits; bits &= bits - 1) {
        const int lane = lowest_bit(bits);
        Search search(map, tiling, cost, own_peaks,
                      {lane_value(point.z, lane), lane_value(point.y, lane), lane_value(point.x, lane)});
        search.run(lane_value(best, lane), lane_value(distance, lane), lane_value(winner, lane));
        best = lane_index() == lane ? reals(search.best) : best;
        distance = lane_index() == lane ? reals(search.distance) : distance;
        winner = lane_index() == lane ? ints(search.winner) : winner;
      }
      total.add(at.active() ? best : reals(0));
      if (!map.gradient) return;

      const int64_t list = task.map * targets.capacity;
      store(winners.pixels + list, at, winner);
      store(winners.distances + list, at, distance);
      store(winners.wins + list, at, ints(0));
      store(winners.totals + list, at, ints(0));
      const auto claim = [&](Int pixel, Int target) {
        atomic_store(winners.owners + task.map * map.pixels + pixel, int(target));
      };
      each_lane(at.active(), claim, winner, at.index());
    });
    store_once(parts + task.flat, lane_sum(total.sum) * weight / Real(max(points.count, 1)));
  });
  if (batch.gradient) add_winners_gradient(work.device, batch, targets, winners, any_cost, weight);
}

}  // namespace GEOSKEL_KERNELS
