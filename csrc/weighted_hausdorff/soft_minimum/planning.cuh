// Chooses each map's Plan, on the device. docs/kernels.md explains the limits.
#pragma once

#include "weighted_hausdorff/soft_minimum/plan.cuh"

namespace GEOSKEL_KERNELS {

constexpr double kValueTruncation = 2e-6, kGradientTruncation = 2e-5;
constexpr double kSteepestExpanded = 32, kSteepestClustered = 9;
constexpr Real kBrightestCentre = Real(0.75);
constexpr Real kWidestCell = Real(0.45);  // half a side, in the distance over which x^-(r + 1) changes by a factor e
// In a cell's longest half side. Where a mask leaves scattered pixels, neighbours' errors no longer cancel.
constexpr Real kZoneRadius = 3, kSparseZoneRadius = 5;

// The levels worth building. float64 gets none, and so the exact sum.
inline Pyramid make_pyramid(Workspace& work, Batch batch, PointLists targets, double r) {
  const Shape shape = batch.shape();
  Pyramid pyramid{shape};
  const bool pays = r <= kSteepestExpanded && min(shape.height, shape.width) >= kSide && targets.capacity > kFewTargets;
  while (kIsFloat32 && pays && 4 * kSide << pyramid.levels <= shape.longest_side())
    pyramid.cells += pyramid.count(pyramid.levels++);
  pyramid.coefficients = work.take<Real>(batch.maps() * pyramid.cells * pyramid.cell_size());
  return pyramid;
}

inline int lowest_cluster(const Pyramid& pyramid, double r, bool has_points) {
  const Shape shape = pyramid.shape;
  // One sheet of nodes cannot stand in for points above and below it.
  if (r > kSteepestClustered || (has_points && shape.axes == 3 && !shape.is_deep())) return pyramid.levels;
  // A point may lie half a pixel outside the cells, which would take a small cell's polynomial too far.
  if (has_points) return 2;
  return shape.is_deep() ? 1 : 0;  // a tile seldom has more targets than its 512 nodes
}

struct Planner {
  Pyramid pyramid;
  Real r;
  Real spread;              // calm pixels have s from s_c / spread to s_c * spread
  int least_cluster_level;  // the pyramid's count of levels if there are to be no clusters

  Planner(Pyramid pyramid, double r, bool has_points)
      : pyramid(pyramid), r(Real(r)), least_cluster_level(min(lowest_cluster(pyramid, r, has_points), pyramid.levels)) {
    // An error in the sum reaches the value divided by r.
    const double dropped =
        min(kValueTruncation * r / Series(r).first_dropped, kGradientTruncation / Series(r + 1).first_dropped);
    const double widest_h = std::pow(dropped, 1.0 / kTerms);
    spread = Real((1 + widest_h) / (1 - widest_h));
  }

  __device__ Real longest_step(const Plan& plan) const {
    return max(max(plan.spacing.y, plan.spacing.x), pyramid.shape.is_deep() ? plan.spacing.z : 0);
  }

  // The same distance along each axis.
  __device__ Vec3<Real> radius(const Plan& plan, Real half_sides) const {
    const Real length = half_sides * longest_step(plan);
    return {pyramid.shape.is_deep() ? length / plan.spacing.z : kInfinity, length / plan.spacing.y,
            length / plan.spacing.x};
  }

  // Centres the calm range on the background, but never lets it reach below p = 0.
  __device__ void choose_calm(Plan& plan, const Map& map, Real background) const {
    const Real darkest = 1 + plan.eps;
    const bool reaches_zero = (darkest - background) * spread >= darkest;
    const Real centre_s = reaches_zero ? darkest / spread : darkest - background, least_s = centre_s / spread;
    const Real rate = ((r + 3) * (darkest - least_s) / least_s + 1) * longest_step(plan);
    while (plan.top_level + 1 < pyramid.levels && rate * Cell{plan.top_level + 1}.half_side() <= kWidestCell)
      ++plan.top_level;
    if (plan.top_level < 0) return;

    plan.centre = darkest - centre_s, plan.centre_s = centre_s;
    plan.raw_low = map.raw_at(reaches_zero ? -1 : darkest - centre_s * spread);
    plan.raw_high = map.raw_at(darkest - least_s);
    const Vec3<int> box = map.info.box();
    plan.zone_radius = radius(plan, map.info.counted < box.z * box.y * box.x / 2 ? kSparseZoneRadius : kZoneRadius);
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
      return along(width * plan.cluster_radius.z, pyramid.shape.depth) *
             along(width * plan.cluster_radius.y, pyramid.shape.height) *
             along(width * plan.cluster_radius.x, pyramid.shape.width);
    };
    Real fewest = Real(0.6) * Real(targets), nodes = 0;
    for (int level = pyramid.levels - 1; level >= least_cluster_level; --level) {
      // Below this the sums, which clusters keep at scale 1, could overflow.
      if ((half_sides - 1) * Cell{level}.half_side() * longest_step(plan) < Real(1e-3)) break;
      const Real cells = Real(pyramid.count(level));
      nodes += Real(kSheetNodes * sheets_in_cluster(pyramid.shape)) *
               ((level == pyramid.levels - 1 ? cells : within(level, 2)) - within(level, 1));
      const Real met = nodes + Real(targets) * within(level, 1) / cells;
      if (met < fewest) fewest = met, plan.cluster_level = level;
    }
  }
};

inline Plan* make_plans(Workspace& work, Batch batch, Planner planner, Real eps) {
  // The background is the mean of the pixels that are dim enough to be a centre.
  const int runs = planner.pyramid.levels ? batch.runs() : 0;
  Real *sums = work.take<Real>(2 * batch.maps() * runs), *counts = sums + batch.maps() * runs;
  launch(work.device, batch.maps(), runs, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    if (has_few_targets(map.info)) return;
    Reals sum{}, count{};
    each_span_of_run(task.index, map.pixels, [&](Span at) {
      const Pixels pixels = map.read(at);
      const Reals is_dim = ones_where(pixels.counted & (pixels.p <= kBrightestCentre));
      sum += is_dim * pixels.p, count += is_dim;
    });
    store_once(sums + task.flat, lane_sum(sum));
    store_once(counts + task.flat, lane_sum(count));
  });

  Plan* plans = work.take<Plan>(batch.maps());
  launch(alone(work.device), batch.maps(), 1, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    const MapInfo& info = map.info;
    Plan plan{Metric::of(info, eps)};
    if (!has_few_targets(info) && info.overhang == 0) {
      const Real count = max(sum_of(counts + task.map * runs, runs), Real(1));
      planner.choose_calm(plan, map, sum_of(sums + task.map * runs, runs) / count);
      if (plan.eps < 1) planner.choose_clusters(plan, info.on);
    }
    store_once(plans + task.map, plan);
  });
  return plans;
}

}  // namespace GEOSKEL_KERNELS
