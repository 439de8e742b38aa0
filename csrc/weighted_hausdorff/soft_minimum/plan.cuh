// Which pixels of a map the expansion may stand in for, and how far up the pyramid.
//
// In units of the diagonal, a pixel at distance d costs x = s + p d, with s = 1 - p + eps. Take a centre c,
// with s_c and x_c its s and x. With h = (s_c - s) / (s_c + s) and v = 2 (1 - d) s_c / x_c - 1, which lies in
// [-1, 1],
//   x^-r = x_c^-r (1 + h)^r (1 - h v)^-r = x_c^-r (1 + h)^r * the sum over k of C(r + k - 1, k) h^k v^k.
// A pixel is "calm" if its h is so small that kTerms terms are exact to float32. Then h depends on the
// pixel's p alone, and the rest is a smooth function of its position. docs/kernels.md derives the limits used
// here.
#pragma once

#include "core/loss.cuh"
#include "weighted_hausdorff/soft_minimum/pyramid.cuh"

namespace GEOSKEL_KERNELS {

constexpr double kValueTruncation = 2e-6, kGradientTruncation = 2e-5;
constexpr double kSteepestExpanded = 32;
constexpr Real kBrightestCentre = Real(0.75);
constexpr Real kZoneRadius = 3;           // in a cell's longest half side
constexpr Real kWidestCell = Real(0.45);  // in the distance over which x^-(r + 1) changes by a factor e

// C(r + k - 1, k) for each k.
struct Series {
  Real coefficients[kTerms];
  double first_dropped = 1;

  explicit Series(double r) {
    for (int k = 0; k < kTerms; ++k) coefficients[k] = Real(first_dropped), first_dropped *= (r + k) / (k + 1);
  }
};

struct Plan {
  Vec3<Real> spacing;  // in diagonals
  Real eps;            // in diagonals
  int top_level;       // -1 if no pixel is calm
  Real centre, centre_s;
  Real raw_low, raw_high;
  Vec3<Real> zone_radius;  // in half sides

  __device__ Mask is_calm(const Pixels& pixels) const {
    return pixels.counted & (pixels.raw >= raw_low) & (pixels.raw < raw_high);
  }

  __device__ Reals h(const Pixels& pixels) const {
    return is_calm(pixels) ? (centre_s - (pixels.rest + eps)) / (centre_s + (pixels.rest + eps)) : reals(0);
  }

  __device__ Zone zone(Cell cell) const {
    if (cell.level > top_level) return Zone::everywhere();
    const Real half = cell.half_side();
    return {{cell.middle(cell.z), cell.middle(cell.y), cell.middle(cell.x)},
            {zone_radius.z * half, zone_radius.y * half, zone_radius.x * half}};
  }

  template <class A, class B>
  __device__ Reals distance(const Vec3<A>& a, const Vec3<B>& b, bool has_depth) const {
    const auto y = (a.y - b.y) * spacing.y, x = (a.x - b.x) * spacing.x, z = (a.z - b.z) * spacing.z;
    return quick_sqrt(has_depth ? z * z + y * y + x * x : y * y + x * x);
  }

  // s_c / x_c, and v.
  struct Node {
    Reals ratio, v;
  };
  __device__ Node at_distance(Reals d) const {
    const Reals ratio = quick_divide(reals(centre_s), centre_s + centre * d);
    return {ratio, (2 - 2 * d) * ratio - 1};
  }
};

// The levels worth building. float64 gets none, and so the exact sum.
inline Pyramid make_pyramid(Workspace& work, Batch batch, double r) {
  const Shape shape = batch.shape();
  Pyramid pyramid{shape};
  if (!kIsFloat32 || r > kSteepestExpanded || min(shape.height, shape.width) < kSide) return pyramid;
  const int longest = max(shape.depth, max(shape.height, shape.width));
  while (4 * kSide << pyramid.levels <= longest) pyramid.cells += pyramid.count(pyramid.levels++);
  pyramid.coefficients = work.take<Real>(batch.maps() * pyramid.cells * pyramid.cell_size());
  return pyramid;
}

// Centres each map's calm range on its mean background.
inline Plan* make_plans(Workspace& work, Batch batch, Pyramid pyramid, double r, Real eps) {
  const int runs = pyramid.levels ? batch.runs() : 0;
  Real *sums = work.take<Real>(2 * batch.maps() * runs), *counts = sums + batch.maps() * runs;
  launch(work.device, batch.maps(), runs, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    Reals sum{}, count{};
    each_span_of_run(task.index, map.pixels, [&](Span at) {
      const Pixels pixels = map.read(at);
      const Reals is_dim = ones_where(pixels.counted & (pixels.p <= kBrightestCentre));
      sum += is_dim * pixels.p, count += is_dim;
    });
    store_once(sums + task.flat, lane_sum(sum));
    store_once(counts + task.flat, lane_sum(count));
  });

  // An error in the sum reaches the value divided by r.
  const double widest_h =
      std::pow(min(kValueTruncation * r / Series(r).first_dropped, kGradientTruncation / Series(r + 1).first_dropped),
               1.0 / kTerms);
  const Real spread = Real((1 + widest_h) / (1 - widest_h)), steepness = Real(r + 3);
  Plan* plans = work.take<Plan>(batch.maps());
  launch(work.device, batch.maps(), 1, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    const Real diagonal = map.info.diagonal();
    const Vec3<Real> step{map.info.spacing.z / diagonal, map.info.spacing.y / diagonal, map.info.spacing.x / diagonal};
    const Real least_cost = max(eps / diagonal, sqrt(kTiny) * 100);  // products of two costs must not underflow
    const Real mean = sum_of(sums + task.map * runs, runs) / max(sum_of(counts + task.map * runs, runs), Real(1));

    // s reaches from centre_s / spread to centre_s * spread, and never needs to pass that of p = 0.
    const Real darkest = 1 + least_cost;
    const bool reaches_zero = (darkest - mean) * spread >= darkest;
    const Real centre_s = reaches_zero ? darkest / spread : darkest - mean, least_s = centre_s / spread;
    const Real longest_step = max(max(step.y, step.x), pyramid.shape.is_deep() ? step.z : 0);
    const Real rate = steepness * (darkest - least_s) / least_s + 1;
    int top = -1;
    if (map.info.overhang == 0 && map.info.on > 0)
      while (top + 1 < pyramid.levels && rate * longest_step * Cell{top + 1}.half_side() <= kWidestCell) ++top;

    const Real radius = kZoneRadius * longest_step;
    store_once(plans + task.map,
               Plan{step,
                    least_cost,
                    top,
                    darkest - centre_s,
                    centre_s,
                    top < 0 ? kInfinity : map.raw_at(reaches_zero ? -1 : darkest - centre_s * spread),
                    top < 0 ? -kInfinity : map.raw_at(darkest - least_s),
                    {pyramid.shape.is_deep() ? radius / step.z : kInfinity, radius / step.y, radius / step.x}});
  });
  return plans;
}

}  // namespace GEOSKEL_KERNELS
