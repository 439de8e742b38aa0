// How one map is to be summed.
//
// In units of the diagonal, a pixel at distance d costs x = s + p d, with s = 1 - p + eps. Take a centre c, with s_c
// and x_c its s and x. With h = (s_c - s) / (s_c + s) and v = 2 (1 - d) s_c / x_c - 1, which lies in [-1, 1],
//   x^-r = x_c^-r (1 + h)^r (1 - h v)^-r = x_c^-r (1 + h)^r * the sum over k of C(r + k - 1, k) h^k v^k.
// A pixel is "background" if its h is so small that kTerms terms are exact to float32. Then h depends on the pixel's p
// alone, and the rest is a smooth function of its position. The other pixels are "outliers".
#pragma once

#include "weighted_hausdorff/soft_minimum/expansions.cuh"
#include "weighted_hausdorff/targets.cuh"

namespace GEOSKEL_KERNELS {

// Such a map takes the direct sum of few_targets.cuh, and the other kernels pass it over.
__device__ inline bool has_few_targets(const MapInfo& info) { return info.on <= kFewTargets; }

constexpr int kClusterSide = 8, kSheetNodes = kClusterSide * kClusterSide;

__host__ __device__ inline int sheets_in_cluster(Shape shape) { return shape.is_deep() ? kClusterSide : 1; }

// C(r + k - 1, k) for each k.
struct Series {
  Real coefficients[kTerms];
  double first_dropped = 1;

  explicit Series(double r) {
    for (int k = 0; k < kTerms; ++k) coefficients[k] = Real(first_dropped), first_dropped *= (r + k) / (k + 1);
  }
};

// Lengths, in diagonals.
struct Metric {
  Vec3<Real> spacing;  // z is 0 for two axes, but not in a volume one slice deep, whose points may lie off it
  Real eps;

  __device__ static Metric of(const MapInfo& info, Real eps) {
    const Real unit = 1 / info.diagonal;
    return {{info.spacing.z * unit, info.spacing.y * unit, info.spacing.x * unit},
            max(eps * unit, 100 * sqrt(kTiny))};  // a product of two costs must not underflow
  }

  // The distances between a(i) and b(i).
  template <int kCount, class A, class B>
  __device__ Several<Reals, kCount> distances(A a, B b) const {
    auto squares = several<kCount>(
        [&](int i) { return reals(squared((a(i).y - b(i).y) * spacing.y) + squared((a(i).x - b(i).x) * spacing.x)); });
    if (spacing.z > 0) unrolled<kCount>([&](int i) { squares[i] += squared((a(i).z - b(i).z) * spacing.z); });
    return several<kCount>([&](int i) { return quick_sqrt(squares[i]); });
  }
};

struct Plan : Metric {
  int top_level = -1;      // of the background's cells; -1 if no pixel is background
  int cluster_level = -1;  // of the smallest clusters of targets; -1 for none
  Real centre = 0, centre_s = 1;
  Real raw_low = kInfinity, raw_high = -kInfinity;
  Vec3<Real> zone_radius{}, cluster_radius{};  // in half sides

  __device__ Mask is_background(const Pixels& pixels) const {
    return pixels.counted & (pixels.raw >= raw_low) & (pixels.raw < raw_high);
  }
  __device__ Mask is_outlier(const Pixels& pixels) const { return pixels.counted & !is_background(pixels); }

  // -1 off the background, where the factor 1 + h then leaves nothing.
  __device__ Reals h(const Pixels& pixels) const {
    const Reals s = pixels.rest + eps;
    return is_background(pixels) ? quick_divide(centre_s - s, centre_s + s) : reals(-1);
  }

  // Within it, the cell's nodes cannot stand in for its pixels.
  __device__ Zone zone(Cell cell) const { return cell.level > top_level ? Zone::everywhere() : cell.zone(zone_radius); }

  // s_c / x_c, and v.
  struct Node {
    Reals ratio, v;
  };
  __device__ Node at_distance(Reals d) const {
    const Reals ratio = quick_divide(reals(centre_s), centre_s + centre * d);
    return {ratio, (2 - 2 * d) * ratio - 1};
  }
};

}  // namespace GEOSKEL_KERNELS
