// Chooses each map's Plan, on the device. docs/kernels.md explains the limits.
#pragma once

#include "weighted_hausdorff/soft_minimum/plan.cuh"

namespace GEOSKEL_KERNELS {

constexpr double kValueTruncation = 2e-6, kGradientTruncation = 2e-5;
constexpr double kSteepestExpanded = 32, kSteepestClustered = 9;
constexpr Real kWidestCell = Real(0.45);  // half a side, in the distance over which x^-(r + 1) changes by a factor e
// In a cell's longest half side. Where a mask leaves scattered pixels, neighbours' errors no longer cancel.
constexpr Real kZoneRadius = 3, kSparseZoneRadius = 5;

struct Planner {
  Shape shape;
  Real r, eps;
  Real spread;     // the background has s from s_c / spread to s_c * spread
  int levels = 0;  // the most that the background's cells can have. float64 gets none, and so the direct sum
  Pyramid clusters;

  Planner(const Targets& targets, double r, Real eps, bool has_points)
      : shape(targets.tiling.shape), r(Real(r)), eps(eps), clusters{shape, 0, 0} {
    // An error in the sum reaches the value divided by r.
    const double dropped =
        min(kValueTruncation * r / Series(r).first_dropped, kGradientTruncation / Series(r + 1).first_dropped);
    const double widest_h = std::pow(dropped, 1.0 / kTerms);
    spread = Real((1 + widest_h) / (1 - widest_h));
    const bool pays =
        r <= kSteepestExpanded && min(shape.height, shape.width) >= kSide && targets.boxed.lists.capacity > kFewTargets;
    if (!kIsFloat32 || !pays) return;

    while (4 * kSide << clusters.levels <= shape.longest_side()) ++clusters.levels;
    const Real shortest_step = 1 / Real(std::hypot(shape.axes == 3 ? shape.depth : 0, shape.height, shape.width));
    // On CUDA, a level of only four cells along the map costs more in launches than it saves.
    const int most_levels =
        clusters.levels - (kIsGpu && 2 * kSide << clusters.levels == shape.longest_side() && clusters.levels > 1);
    while (levels < most_levels && is_smooth(levels, spread * spread - 1, shortest_step)) ++levels;
    // A point may lie half a pixel outside the cells, which would take a small cell's polynomial too far. In a volume,
    // a tile seldom has more targets than its 512 nodes.
    clusters.bottom = min(has_points ? 2 : shape.is_deep() ? 1 : 0, clusters.levels);
    // One sheet of nodes cannot stand in for points above and below it.
    if (r > kSteepestClustered || (has_points && shape.axes == 3 && !shape.is_deep()))
      clusters.bottom = clusters.levels;
  }

  // Whether a level's cells can interpolate a background whose p / s reaches `odds`.
  __host__ __device__ bool is_smooth(int level, Real odds, Real step) const {
    return ((r + 3) * odds + 1) * step * Cell{level}.half_side() <= kWidestCell;
  }

  __device__ Real longest_step(const Plan& plan) const {
    return max(max(plan.spacing.y, plan.spacing.x), shape.is_deep() ? plan.spacing.z : 0);
  }

  // The same distance along each axis.
  __device__ Vec3<Real> radius(const Plan& plan, Real half_sides) const {
    const Real length = half_sides * longest_step(plan);
    return {shape.is_deep() ? length / plan.spacing.z : kInfinity, length / plan.spacing.y, length / plan.spacing.x};
  }

  // Centres the range on the background, but never lets it reach below p = 0.
  __device__ void choose_background(Plan& plan, const Map& map, Real background) const {
    const Real darkest = 1 + plan.eps;
    const bool reaches_zero = (darkest - background) * spread >= darkest;
    const Real centre_s = reaches_zero ? darkest / spread : darkest - background, least_s = centre_s / spread;
    while (plan.top_level + 1 < levels &&
           is_smooth(plan.top_level + 1, (darkest - least_s) / least_s, longest_step(plan)))
      ++plan.top_level;
    if (plan.top_level < 0) return;

    plan.centre = darkest - centre_s, plan.centre_s = centre_s;
    plan.raw_low = map.raw_at(reaches_zero ? -1 : darkest - centre_s * spread);
    plan.raw_high = map.raw_at(darkest - least_s);
    const Vec3<int> start = map.info.start, stop = map.info.stop;
    const int box = (stop.z - start.z) * (stop.y - start.y) * (stop.x - start.x);
    plan.zone_radius = radius(plan, map.info.counted < box / 2 ? kSparseZoneRadius : kZoneRadius);
  }

  // Picks the level at which an outlier meets the fewest targets and nodes, if that is clearly fewer than all targets.
  __device__ void choose_clusters(Plan& plan, int targets) const {
    const Real half_sides = max(Real(3.25), Real(2.4) + Real(0.63) * r);
    plan.cluster_radius = radius(plan, half_sides);
    // How many of a level's cells lie within `width` times the radius, averaged over where the outlier is.
    const auto within = [&](int level, Real width) {
      const auto along = [&](Real zone, int size) {
        const Real cells = Real(Pyramid::along(size, level));
        return zone < 2 * cells ? zone - zone * zone / (4 * cells) : cells;
      };
      return along(width * plan.cluster_radius.z, shape.depth) * along(width * plan.cluster_radius.y, shape.height) *
             along(width * plan.cluster_radius.x, shape.width);
    };
    Real fewest = Real(0.6) * Real(targets), nodes = 0;
    for (int level = clusters.levels - 1; level >= clusters.bottom; --level) {
      // Below this the sums, which clusters keep at scale 1, could overflow.
      if ((half_sides - 1) * Cell{level}.half_side() * longest_step(plan) < Real(1e-3)) break;
      const Real cells = Real(clusters.count(level));
      nodes += Real(kSheetNodes * sheets_in_cluster(shape)) *
               ((level == clusters.levels - 1 ? cells : within(level, 2)) - within(level, 1));
      const Real met = nodes + Real(targets) * within(level, 1) / cells;
      if (met < fewest) fewest = met, plan.cluster_level = level;
    }
  }
};

struct MakePlans {
  Batch batch;
  Planner planner;
  const Real *dim_mass, *dim_count;
  int tiles;
  Plan* plans;
  int* arrivals;  // EvaluateTargets' counters, to be zeroed
  int counters;

  Tasks tasks() const { return {1, 0, kTeam}; }

  __device__ void operator()(const Task& task) const {
    each_span(0, counters, task.member, [&](Span at) { store(arrivals + task.map * counters, at, ints(0)); });
    const Map map = batch.map(task.map);
    Plan plan{Metric::of(map.info, planner.eps)};
    if (kIsFloat32 && !has_few_targets(map.info) && map.info.overhang == 0) {
      const Real mass = sum_of(task, dim_mass + task.map * tiles, tiles);
      planner.choose_background(plan, map, mass / max(sum_of(task, dim_count + task.map * tiles, tiles), Real(1)));
      if (plan.eps < 1) planner.choose_clusters(plan, map.info.on);
    }
    if (task.member.rank == 0) store_once(plans + task.map, plan);
  }
};

}  // namespace GEOSKEL_KERNELS
