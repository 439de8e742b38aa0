// Each target's generalized mean. A lane takes a target, and a team shares out the pixels.
#pragma once

#include "weighted_hausdorff/soft_minimum/sources.cuh"

namespace GEOSKEL_KERNELS {

// The mean's derivative by a pixel's p is -weight (1 - d) (scale / x)^(r + 1), for each target.
struct Pulls {
  PointLists targets;
  Real *scales, *weights;
};

// The sum of (scale / x)^r. As in log-sum-exp, the scale follows the least x so that nothing overflows.
template <class Exponent>
struct ScaledSum {
  Exponent power;
  Reals scale;
  CompensatedSum total;

  __device__ void lower_scale(Reals x) {
    if (!Exponent::kCanOverflow || !any(x < scale)) return;
    total.scale(x < scale ? power(x / scale) : reals(1));
    scale = min(x, scale);
  }

  template <int kCount>
  __device__ void add(const Reals (&costs)[kCount]) {
    Reals least = costs[0];
    GEOSKEL_UNROLL
    for (int i = 1; i < kCount; ++i) least = min(costs[i], least);
    lower_scale(least);
    total.add(power.sum_of_ratios(scale, costs));
  }
};

// The calm pixels' part of the sum, at the scale s_c, for one group of targets.
template <class Exponent>
struct CalmSum {
  static constexpr int kScratch = 2 * kSquare;

  const Pyramid& pyramid;
  const Plan& plan;
  const Map& map;
  const Task& task;
  Exponent power;
  Vec3<Reals> targets;

  // Walks down from each top cell until no target is in the cell's zone.
  __device__ void add_to(CompensatedSum& total, Mask active) const {
    int turn = 0;
    const auto is_mine = [&] { return turn++ % kTeam == task.rank; };
    for (int root = 0; root < pyramid.count(plan.top_level); ++root) {
      for (Cell cell = pyramid.numbered(plan.top_level, root);; cell = cell.parent().child(cell.rank() + 1)) {
        while (pyramid.holds(cell)) {
          if (!any(active & plan.zone(cell).holds(targets))) {
            if (is_mine()) total.add(far(cell));
            break;
          }
          if (cell.level == 0) {
            each_square_of_tile(pyramid.shape, cell.corner(), [&](const Square& square) {
              if (is_mine()) total.add(near(square));
            });
            break;
          }
          cell = cell.child(0);
        }
        while (cell.level < plan.top_level && cell.rank() == pyramid.children() - 1) cell = cell.parent();
        if (cell.level == plan.top_level) break;
      }
    }
  }

  __device__ static Reals squared(Reals x) { return x * x; }

  __device__ Reals far(Cell cell) const {
    Reals rows[kNodes], total{};
    GEOSKEL_UNROLL
    for (int y = 0; y < kNodes; ++y)
      rows[y] = squared((pyramid.node<Real>(cell, 0, Real(y), 0).y - targets.y) * plan.spacing.y);
    const Real* moments = pyramid.of(task.map, cell);
    for (int z = 0; z < pyramid.node_planes(); ++z)
      for (int x = 0; x < kNodes; ++x) {
        const Vec3<Real> node = pyramid.node<Real>(cell, Real(z), 0, Real(x));
        const Reals line =
            squared((node.z - targets.z) * plan.spacing.z) + squared((node.x - targets.x) * plan.spacing.x);
        Reals sum{};
        GEOSKEL_UNROLL
        for (int y = 0; y < kNodes; ++y, moments += kTerms) {
          const Plan::Node at = plan.at_distance(quick_sqrt(line + rows[y]));
          Real terms[kTerms];
          load_shared(terms, moments);
          Reals series = reals(terms[kTerms - 1]);
          GEOSKEL_UNROLL
          for (int k = kTerms - 2; k >= 0; --k) series = series * at.v + terms[k];
          sum += power(at.ratio) * series;
        }
        total += sum;
      }
    return total;
  }

  // Other pixels are staged with a cost so high that they add nothing.
  __device__ Reals near(const Square& square) const {
    Real *s = task.scratch, *p = task.scratch + kSquare;
    sync_lanes();
    square.each([&](int cell, Span at) {
      const Pixels pixels = map.read(at);
      store(s, span(cell), plan.is_calm(pixels) ? pixels.rest + plan.eps : reals(Exponent::kAbsent));
      store(p, span(cell), pixels.p);
    });
    sync_lanes();

    const Reals depth = squared((Real(square.z) - targets.z) * plan.spacing.z);
    Reals columns[kSide], total{};
    GEOSKEL_UNROLL
    for (int x = 0; x < kSide; ++x) columns[x] = depth + squared((Real(square.left + x) - targets.x) * plan.spacing.x);
    for (int y = 0; y < square.rows; ++y) {
      const Reals row = squared((Real(square.top + y) - targets.y) * plan.spacing.y);
      Reals sum{};
      GEOSKEL_UNROLL
      for (int first = 0; first < kSide; first += 4) {
        Real some_s[4], some_p[4];
        load_shared(some_s, s + y * kSide + first), load_shared(some_p, p + y * kSide + first);
        Reals costs[4];
        GEOSKEL_UNROLL
        for (int i = 0; i < 4; ++i) costs[i] = some_s[i] + some_p[i] * quick_sqrt(row + columns[first + i]);
        sum += power.sum_of_ratios(reals(plan.centre_s), costs);
      }
      total += sum;
    }
    return total;
  }
};

template <class Exponent>
__device__ inline void add_outliers(ScaledSum<Exponent>& sum, const Task& task, const Outliers& outliers,
                                    const Plan& plan, const Vec3<Reals>& targets) {
  constexpr int kBatch = 8;
  const Points points = outliers.lists.of(task.map);
  const Real *p = outliers.p + task.map * outliers.lists.capacity, *s = outliers.s + task.map * outliers.lists.capacity;
  const auto cost = [&](int i) { return s[i] + p[i] * plan.distance(points[i], targets, points.z); };
  const int whole = points.count / kBatch * kBatch;
  for (int first = task.rank * kBatch; first < whole; first += kTeam * kBatch) {
    Reals costs[kBatch];
    GEOSKEL_UNROLL
    for (int i = 0; i < kBatch; ++i) costs[i] = cost(first + i);
    sum.add(costs);
  }
  for (int i = whole + task.rank; i < points.count; i += kTeam) {
    const Reals costs[1] = {cost(i)};
    sum.add(costs);
  }
}

// Leaves the whole team's sum with its first member.
template <class Exponent>
__device__ inline void join_team(ScaledSum<Exponent>& sum, const Task& task, int scratch_size) {
  if (kTeam == 1) return;
  sync_lanes();
  store(task.scratch, span(0), sum.scale);
  store(task.scratch, span(kLanes), sum.total.sum);
  sync_team();
  for (int member = 1; task.rank == 0 && member < kTeam; ++member) {
    const Reals scale = load(task.scratch + member * scratch_size, span(0));
    sum.lower_scale(scale);
    sum.total.add(load(task.scratch + member * scratch_size, span(kLanes)) * sum.power(sum.scale / scale));
  }
  sync_team();
}

template <class Exponent>
void add_means(Loss& loss, Sources sources, Pulls pulls, Real weight, Exponent power) {
  const PointLists targets = pulls.targets;
  const int tasks = tasks_for_list(targets, sources.batch.shape(), kLanes);
  Real* parts = loss.parts(tasks);
  launch_teams(loss.call.device, sources.batch.maps(), tasks, CalmSum<Exponent>::kScratch, [=] __device__(Task task) {
    const Map map = sources.batch.map(task.map);
    const Plan plan = sources.plans[task.map];
    const Points points = targets.of(task.map);
    const Real share = weight * map.info.diagonal() / Real(max(points.count, 1));
    CompensatedSum means;
    each_group(task, tasks, points.count, kLanes, [&](Span at) {
      const Vec3<Reals> group = points.load_span(at);
      const bool has_calm = plan.top_level >= 0;
      ScaledSum<Exponent> sum{power, reals(has_calm ? plan.centre_s : Exponent::kCanOverflow ? Real(1e18) : 1)};
      if (has_calm) CalmSum<Exponent>{sources.pyramid, plan, map, task, power, group}.add_to(sum.total, at.active());
      add_outliers(sum, task, sources.outliers, plan, group);
      join_team(sum, task, CalmSum<Exponent>::kScratch);
      if (task.rank != 0) return;

      const Reals total = at.active() ? sum.total.sum : reals(1);
      const Reals stretch = share * exp(log(total * map.info.per_pixel()) / -power.exponent());
      means.add(at.active() ? sum.scale * stretch : reals(0));
      if (!map.gradient) return;
      store(pulls.scales + task.map * targets.capacity, at, sum.scale);
      store(pulls.weights + task.map * targets.capacity, at, stretch / total);
    });
    if (task.rank == 0) store_once(parts + task.flat, lane_sum(means.sum));
  });
}

}  // namespace GEOSKEL_KERNELS
