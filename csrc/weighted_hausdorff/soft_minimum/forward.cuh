// Each target's generalized mean. A lane takes a target, and a team shares out the pixels.
#pragma once

#include "weighted_hausdorff/soft_minimum/clusters.cuh"
#include "weighted_hausdorff/soft_minimum/few_targets.cuh"

namespace GEOSKEL_KERNELS {

// The calm pixels' part of the sum, at the scale s_c, for one group of targets.
template <class Exponent>
struct CalmSum {
  const Pyramid& pyramid;
  const Plan& plan;
  const Map& map;
  const Task& task;
  Exponent power;
  Vec3<Reals> targets;

  __device__ void add_to(CompensatedSum& total, Mask active) const {
    int turn = 0;
    const auto is_mine = [&] { return turn++ % kTeam == task.rank; };
    const auto add_cell = [&](Cell cell) {
      if (is_mine()) total.add(far(cell));
    };
    const auto add_pixels = [&](Cell tile) {
      each_square_of_tile(pyramid.shape, tile.corner(), [&](const Square& square) {
        if (is_mine()) total.add(near(square));
      });
    };
    const auto is_near = [&](Cell cell) { return any(active & plan.zone(cell).holds(targets)); };
    pyramid.walk(plan.top_level, 0, is_near, add_cell, add_pixels);
  }

  __device__ Reals far(Cell cell) const {
    Reals rows[kNodes], total{};
    GEOSKEL_UNROLL
    for (int y = 0; y < kNodes; ++y)
      rows[y] = squared((pyramid.node<Real>(cell, 0, Real(y), 0).y - targets.y) * plan.spacing.y);
    const Real* moments = pyramid.of(task.map, cell);
    const int lines = pyramid.node_planes() * kNodes;
    GEOSKEL_NO_UNROLL
    for (int line_number = 0; line_number < lines; ++line_number) {
      const int z = line_number / kNodes, x = line_number % kNodes;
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
    GEOSKEL_NO_UNROLL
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

// Leaves in `pulls` each target's scale and weight, as pull_of_target takes them.
template <class Exponent>
void add_means(Loss& loss, Sources sources, RunSums run_sums, Clusters clusters, Lists<Targets> pulls, Real weight,
               Exponent power) {
  static_assert(kBatchScratch >= 2 * kSquare);
  const int tasks = tasks_for_list(pulls.boxed.lists, sources.batch.shape(), kLanes);
  Real* parts = loss.parts(tasks);
  launch_teams(loss.call.device, sources.batch.maps(), tasks, kBatchScratch, [=] __device__(Task task) {
    const Map map = sources.batch.map(task.map);
    const Plan plan = sources.plans[task.map];
    const Targets targets = pulls.of(task.map);
    const Real share = weight * map.info.diagonal() / Real(max(targets.points.count, 1));
    CompensatedSum means;
    each_group(task, tasks, targets.points.count, kLanes, [&](Span at) {
      const Vec3<Reals> group = targets.points.load_span(at);
      ScaledSum<Exponent> sum{power};
      if (kIsFloat32 && plan.top_level >= 0) {
        sum.scale = reals(plan.centre_s);
        CalmSum<Exponent>{sources.pyramid, plan, map, task, power, group}.add_to(sum.total, at.active());
      }
      if (has_few_targets(map.info)) {
        for (int run = task.rank; run < run_sums.runs; run += kTeam)
          sum.merge(at.active() ? load(run_sums.scales(task.map, run), at) : reals(1),
                    load(run_sums.sums(task.map, run), at));
      } else if (kIsFloat32 && plan.cluster_level >= 0) {
        add_clustered(sum, task, sources, clusters, plan, group, at.active());
      } else {
        sum.add_outliers(sources.outliers.of(task.map), plan, group, task.rank, kTeam);
      }
      sum.join_team(task, kBatchScratch);
      if (task.rank != 0) return;

      const Reals total = at.active() ? sum.total.sum : reals(1);
      const Reals stretch = share * exp(log(total * map.info.per_pixel()) / -power.exponent());
      means.add(at.active() ? sum.scale * stretch : reals(0));
      store(targets.scales, at, sum.scale);
      store(targets.weights, at, stretch / total);
    });
    if (task.rank == 0) store_once(parts + task.flat, lane_sum(means.sum));
  });
}

}  // namespace GEOSKEL_KERNELS
