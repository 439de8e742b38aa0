// Branch and bound for one target's cheapest pixel. A cost falls with p and grows with distance, so the most confident
// pixel of a tile or block bounds all that it can offer.
#pragma once

#include "weighted_hausdorff/tiles.cuh"

namespace GEOSKEL_KERNELS {

// GeoSkeletonNet's (d + eps) / (p^alpha + eps / D), or, with `is_blend`, Ribera et al.'s (1 - p) D + p d + eps.
struct Cost {
  bool is_blend;
  Power power;
  Real eps, diagonal = 0;

  __device__ Cost in(const MapInfo& info) const { return {is_blend, power, eps, info.diagonal()}; }

  // What the cost depends on, to full precision, and rising with p.
  __device__ Reals confidence(const Pixels& pixels) const {
    return pixels.counted ? (is_blend ? -pixels.rest : pixels.p) : reals(-kInfinity);
  }

  __device__ Reals of(Reals distance, Reals confidence) const {
    Reals cost = is_blend ? (1 + confidence) * distance - confidence * diagonal + eps
                          : (distance + eps) / (power(max(confidence, Real(0))) + eps / diagonal);
    return confidence > -kInfinity ? cost : reals(kInfinity);
  }

  // A point outside the map can be more than a diagonal from a pixel, and then the blend prefers p = 0.
  __device__ Reals bound(Reals distance, Reals confidence) const {
    return of(is_blend ? min(distance, diagonal) : distance, confidence);
  }

  // The derivative by p is slope * (distance + offset).
  __device__ Real offset() const { return is_blend ? -diagonal : eps; }
  __device__ Reals slope(Reals p) const {
    if (is_blend) return reals(1);
    Reals raised = power(p), divisor = raised + eps / diagonal;
    Reals rise = p >= kTiny ? power.exponent * raised / p : reals(power.whole == 1);
    return -min(rise / divisor / divisor, kHuge);
  }
};

// One target's search. Of equal costs the first pixel in memory wins, on every device.
class Search {
 public:
  Real best, distance;
  int winner;

  __device__ Search(const Map& map, const Tiling& tiling, const Cost& cost, Survey peaks, Vec3<Real> target)
      : map_(map), tiling_(tiling), cost_(cost), peaks_(peaks), target_(target) {}

  // Starts from the target's own pixel, then looks in the most promising block, then in any other that might win.
  __device__ void run(Real own_cost, Real own_distance, int own_pixel) {
    best = own_cost, distance = own_distance, winner = own_pixel;
    Reals lowest = reals(kInfinity);
    Ints where{};
    each_span(0, tiling_.block_count(), [&](Span at) {
      Reals bound = block_bound(at).value;
      where = bound < lowest ? at.index() : where;
      lowest = min(bound, lowest);
    });
    const int likeliest = lane_value(where, lowest_bit(ballot(lowest == lane_min(lowest))));
    search_block(likeliest);
    if (tiling_.block_count() == 1) return;
    for (int first = 0; first < tiling_.block_count(); first += kLanes)
      best_first(block_bound(span(first, tiling_.block_count())), [&](int lane) {
        if (first + lane != likeliest) search_block(first + lane);
      });
  }

 private:
  struct Bound {
    Reals value;
    Ints first_pixel;
  };

  __device__ Mask beats(Reals value, Ints pixel) const { return (value < best) | ((value == best) & (pixel < winner)); }

  __device__ Bound box_bound(Vec3<Ints> corner, int side, Reals peak) const {
    const Shape shape = tiling_.shape;
    const auto outside = [&](Real at, Ints first) { return gap(at, convert<Real>(first), side); };
    Reals squared = squared_length(map_.info.spacing, outside(target_.z, corner.z), outside(target_.y, corner.y),
                                   outside(target_.x, corner.x));
    Ints row = min(corner.z, shape.depth - 1) * shape.height + min(corner.y, shape.height - 1);
    return {cost_.bound(sqrt(squared), peak), row * shape.width + corner.x};
  }

  __device__ Bound block_bound(Span at) const {
    return box_bound(tiling_.block_corner(at.index()), tiling_.block_side,
                     at.active() ? load(peaks_.blocks, at) : reals(-kInfinity));
  }

  template <class Visit>
  __device__ void best_first(Bound bound, Visit visit) {
    for (Mask open; any(open = beats(bound.value, bound.first_pixel) & (bound.value < kInfinity));) {
      const Real lowest = lane_min(open ? bound.value : reals(kInfinity));
      const int lane = lowest_bit(ballot(open & (bound.value == lowest)));
      bound.value = lane_index() == lane ? reals(kInfinity) : bound.value;
      visit(lane);
    }
  }

  __device__ void search_block(int block) {
    const Vec3<int> corner = tiling_.block_corner(block);
    const Real* peaks = peaks_.tiles + block * kBlockTiles;
    Reals lowest = reals(kInfinity);
    const auto bound_of = [&](int first) {
      return box_bound(tiling_.tile_corner(corner, span(first).index()), kSide, load(peaks, span(first)));
    };
    Ints where{};
    for (int first = 0; first < kBlockTiles; first += kLanes) {
      Reals bound = bound_of(first).value;
      where = bound < lowest ? ints(first) : where;
      lowest = min(bound, lowest);
    }
    const int likeliest = lane_value(where, lowest_bit(ballot(lowest == lane_min(lowest))));
    for (int step = 0; step < kBlockTiles; step += kLanes) {
      const int first = likeliest ^ step;
      best_first(bound_of(first),
                 [&](int lane) { search_tile(tiling_.tile_corner(corner, first + lane), peaks[first + lane]); });
    }
  }

  __device__ void search_tile(Vec3<int> corner, Real peak) {
    const Vec3<Real> spacing = map_.info.spacing;
    each_square_of_tile(tiling_.shape, corner, [&](const Square& square) {
      const Real z = Real(square.z) - target_.z;
      if (tiling_.shape.is_deep() && !any(cost_.bound(reals(abs(z) * spacing.z), reals(peak)) <= best)) return;
      Reals costs = reals(kInfinity), distances{};
      Ints pixels{};
      square.each([&](int cell, Span at) {
        Reals distance = sqrt(squared_length(spacing, z, square.y(cell) - target_.y, square.x(cell) - target_.x));
        Reals cost = cost_.of(distance, cost_.confidence(map_.read(at)));
        distances = cost < costs ? distance : distances;
        pixels = cost < costs ? at.index() : pixels;
        costs = min(cost, costs);
      });
      if (!any(beats(costs, pixels))) return;
      best = lane_min(costs);
      winner = lane_min(costs == best ? pixels : ints(map_.pixels));
      distance = lane_value(distances, lowest_bit(ballot((costs == best) & (pixels == winner))));
    });
  }

  const Map& map_;
  const Tiling& tiling_;
  const Cost& cost_;
  Survey peaks_;
  Vec3<Real> target_;
};

}  // namespace GEOSKEL_KERNELS
