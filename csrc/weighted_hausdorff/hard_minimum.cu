// The weighted Hausdorff distance with a plain minimum over the pixels.
#include "weighted_hausdorff/first_term.cuh"
#include "weighted_hausdorff/search.cuh"

namespace GEOSKEL_KERNELS {

// Each target's best pixel and its distance. Several targets can share a pixel, so one of them, whichever is its last
// `owner`, collects their number and their distances: in fixed point, where the order does not matter.
struct Winners {
  Batch batch;
  PointLists lists;
  Real weight;
  int groups;  // tasks, for the kernels that follow the search
  int *pixels, *wins;
  Real* distances;
  int64_t* totals;
  int* owners;  // for each pixel, but only the winners' entries are ever touched

  Winners(Workspace& work, const Batch& batch, const PointLists& lists, Real weight)
      : batch(batch), lists(lists), weight(weight) {
    const int64_t size = batch.gradient && weight != 0 ? batch.maps() * lists.capacity : 0;
    groups = size ? tasks_for_list(lists, batch.shape(), kLanes) : 0;
    pixels = work.take<int>(size), wins = work.take<int>(size), distances = work.take<Real>(size);
    totals = work.take<int64_t>(size), owners = work.take<int>(size ? batch.maps() * batch.shape().pixels() : 0);
  }

  __device__ static double ticks_per_unit(const MapInfo& info) {
    return 0x1p61 / (double(info.on) * double(info.diagonal + info.overhang));
  }
};

template <class Cost>
struct SearchPixels : Winners {
  static constexpr int kRegisters = 128;

  Tiling tiling;
  Survey peaks;
  Cost any_cost;
  int searchers;
  Real* parts;

  Tasks tasks() const { return {searchers}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    const Points points = lists.of(task.map);
    const Cost cost = any_cost.in(map.info);
    const Shape shape = tiling.shape;
    Survey own_peaks = peaks;
    own_peaks.tiles += task.map * tiling.tile_count(), own_peaks.blocks += task.map * tiling.block_count();
    const Vec3<Real> spacing = map.info.spacing;
    const Real half_step = min(min(spacing.y, spacing.x), shape.axes == 3 ? spacing.z : kInfinity) / 2;
    CompensatedSum total;
    for (int first = 0; first < points.count; first += searchers * kLanes) {
      const Span at = dealt_span(first, points.count, {task.index, searchers});
      if (!any(at.active())) break;
      const Vec3<Reals> point = points.load_span(at), pixel = nearest_pixel(shape, point);
      Ints winner = pixel_index(shape, pixel);
      Reals distance = quick_sqrt(squared_length(spacing, pixel.z - point.z, pixel.y - point.y, pixel.x - point.x));
      Reals best = cost.of(distance, map.read(Scattered{winner, at.active()}));

      // Most targets stop here: no other pixel is nearer than half a step, and even p = 1 there costs more.
      const Mask is_open = at.active() & (best >= cost.bound(reals(half_step), reals(Cost::kSurest)));
      for (uint32_t bits = ballot(is_open); bits; bits &= bits - 1) {
        const int lane = lowest_bit(bits);
        Search<Cost> search(map, tiling, cost, own_peaks,
                            {lane_value(point.z, lane), lane_value(point.y, lane), lane_value(point.x, lane)});
        search.run(lane_value(best, lane), lane_value(distance, lane), lane_value(winner, lane));
        best = lane_index() == lane ? reals(search.best) : best;
        distance = lane_index() == lane ? reals(search.distance) : distance;
        winner = lane_index() == lane ? ints(search.winner) : winner;
      }
      total.add(at.active() ? best : reals(0));
      if (!map.gradient) continue;

      const int64_t list = task.map * lists.capacity;
      store(pixels + list, at, winner), store(distances + list, at, distance);
      store(wins + list, at, ints(0)), store(totals + list, at, ints(0));
      const auto claim = [&](Int pixel, Int target) {
        atomic_store(owners + task.map * map.pixels + pixel, int(target));
      };
      each_lane(at.active(), claim, winner, at.index());
    }
    store_once(parts + task.flat, lane_sum(total.sum) * weight / Real(max(points.count, 1)));
  }
};

struct TallyWinners : Winners {
  Tasks tasks() const { return {groups}; }

  __device__ void operator()(const Task& task) const {
    const MapInfo& info = batch.labels.info[task.map];
    const double ticks = ticks_per_unit(info);
    const int64_t list = task.map * lists.capacity;
    const auto tally = [&](Int pixel, Real distance) {
      const int64_t owner = list + owners[task.map * batch.shape().pixels() + pixel];
      atomic_add(wins + owner, 1);
      if (distance > 0) atomic_add(totals + owner, int64_t(distance * ticks));
    };
    each_span(0, info.on, {task.index, groups}, [&](Span at) {
      each_lane(at.active(), tally, load<Int>(pixels + list, at), load(distances + list, at));
    });
  }
};

template <class Cost>
struct AddWinnersGradient : Winners {
  Cost any_cost;

  Tasks tasks() const { return {groups}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    const Cost cost = any_cost.in(map.info);
    const double unit = 1 / ticks_per_unit(map.info);
    const int64_t list = task.map * lists.capacity;
    each_span(0, map.info.on, {task.index, groups}, [&](Span at) {
      const Reals total =
          convert<Real>(load<double>(totals + list, at) * unit + load<double>(wins + list, at) * double(cost.offset()));
      const Scattered owned{load<Int>(pixels + list, at), load<Int>(wins + list, at) > 0};
      const Pixels won = map.read(owned);
      const Reals derivative = cost.slope(won.p) * won.slope * (weight / Real(map.info.on)) * total;
      map.add_gradient(owned, max(derivative, -kHuge / 4));
    });
  }
};

void add_hard_minimum(Loss& loss, const Batch& batch, const Targets& targets, const HausdorffOptions& options) {
  // Searches within a task run one after another, so a GPU gives each warp only a few targets, unless a map fills it.
  const int group = !kIsGpu ? kLanes : batch.shape().pixels() < 1 << 19 ? 4 : 16;
  const FirstTerm first(loss, batch, targets, options);
  const Winners winners(loss.work, batch, targets.boxed.lists, Real(options.second));
  const int searchers = winners.weight != 0 ? tasks_for_list(winners.lists, batch.shape(), group) : 0;
  Real* parts = loss.parts(searchers);
  const auto add = [&](auto cost) {
    using Cost = decltype(cost);
    launch(loss.queue, SearchPixels<Cost>{winners, targets.tiling, targets.peaks, cost, searchers, parts},
           SumFirstTerm{first});
    launch(loss.queue, TallyWinners{winners}, WriteFirstGradient{first});
    launch(loss.queue, AddWinnersGradient<Cost>{winners, cost}, loss.add_up());
  };
  const Real eps = Real(options.eps);
  if (targets.second_term == SecondTerm::kBlend) return add(BlendCost{eps});
  with_power<4>(options.alpha, [&](auto power) { add(QuotientCost<decltype(power)>{power, eps}); });
}

}  // namespace GEOSKEL_KERNELS
