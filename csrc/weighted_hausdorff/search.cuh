// Branch and bound for one target's cheapest pixel. A cost falls with p and grows with distance, so the most confident
// pixel of a tile or block bounds all that it can offer.
#pragma once

#include "weighted_hausdorff/targets.cuh"

namespace GEOSKEL_KERNELS {

// GeoSkeletonNet's (d + eps) / (p^alpha + eps / D).
template <class Exponent>
struct QuotientCost {
  static constexpr Real kSurest = 1;  // the confidence of p = 1

  Exponent power;
  Real eps, floor = 0;

  __device__ QuotientCost in(const MapInfo& info) const { return {power, eps, eps / info.diagonal}; }

  __device__ Reals of(Reals distance, const Pixels& pixels) const { return bound(distance, confidence(pixels, false)); }

  __device__ Reals bound(Reals distance, Reals p) const {
    return p >= 0 ? quick_divide(distance + eps, power(max(p, Real(0))) + floor) : reals(kInfinity);
  }

  // The derivative by p is slope * (distance + offset).
  __device__ Real offset() const { return eps; }
  __device__ Reals slope(Reals p) const {
    const Reals raised = power(p), divisor = raised + floor;
    const Reals rise = p >= kTiny ? power.exponent * raised / p : reals(power.exponent == 1);
    return -min(rise / divisor / divisor, kHuge);
  }
};

// Ribera et al.'s (1 - p) D + p d + eps.
struct BlendCost {
  static constexpr Real kSurest = 0;

  Real eps, diagonal = 0;

  __device__ BlendCost in(const MapInfo& info) const { return {eps, info.diagonal}; }

  // Within a diagonal it must round as its bound does, or ties could go astray. Beyond, a small p counts.
  __device__ Reals of(Reals distance, const Pixels& pixels) const {
    return blend(distance, distance > diagonal ? pixels.p : 1 - pixels.rest, confidence(pixels, true));
  }

  // A point outside the map can be more than a diagonal from a pixel, and then p = 0 is cheapest.
  __device__ Reals bound(Reals distance, Reals confidence) const {
    return blend(min(distance, diagonal), 1 + confidence, confidence);
  }

  __device__ Real offset() const { return -diagonal; }
  __device__ Reals slope(Reals) const { return reals(1); }

  __device__ Reals blend(Reals distance, Reals p, Reals confidence) const {
    return confidence > -kInfinity ? p * distance - confidence * diagonal + eps : reals(kInfinity);
  }
};

// One target's search. Of equal costs the first pixel in memory wins, on every device.
template <class Cost>
class Search {
 public:
  Real best, distance;
  int winner;

  __device__ Search(const Map& map, const Tiling& tiling, const Cost& cost, Survey peaks, Vec3<Real> target)
      : map_(map), tiling_(tiling), cost_(cost), peaks_(peaks), spacing_(map.info.spacing), target_(target) {}

  // Starts from the target's own pixel.
  __device__ void run(Real own_cost, Real own_distance, int own_pixel) {
    best = own_cost, distance = own_distance, winner = own_pixel;
    const auto bound_of = [&](Span at) {
      return box_bound(tiling_.block_corner(at.index()), tiling_.block_side, peaks_.blocks, at);
    };
    each_promising(tiling_.block_count(), bound_of, [&](int block) { search_block(block); });
  }

 private:
  struct Bound {
    Reals value;
    Ints first_pixel;
  };

  __device__ Mask beats(Reals value, Ints pixel) const { return (value < best) | ((value == best) & (pixel < winner)); }

  __device__ Bound box_bound(Vec3<Ints> corner, int side, const Real* peaks, Span at) const {
    const Reals peak = at.active() ? load(peaks, at) : reals(-kInfinity);
    const Shape shape = tiling_.shape;
    const auto outside = [&](Real point, Ints first) { return gap(point, convert<Real>(first), side); };
    Reals squared = squared_length(spacing_, outside(target_.z, corner.z), outside(target_.y, corner.y),
                                   outside(target_.x, corner.x));
    Ints row = min(corner.z, shape.depth - 1) * shape.height + min(corner.y, shape.height - 1);
    return {cost_.bound(quick_sqrt(squared), peak), row * shape.width + corner.x};
  }

  // Visits those of `count` boxes that might win: a span at a time, from the one with the lowest bound, and best first.
  template <class BoundOf, class Visit>
  __device__ void each_promising(int count, BoundOf bound_of, Visit visit) {
    const int start = count > kLanes ? likeliest_span(count, bound_of) : 0;
    int first = start;
    do {
      Bound bound = bound_of(span(first, count));
      for (Mask open; any(open = beats(bound.value, bound.first_pixel) & (bound.value < kInfinity));) {
        const int lane = lowest_lane(open ? bound.value : reals(kInfinity));
        bound.value = lane_index() == lane ? reals(kInfinity) : bound.value;
        visit(first + lane);
      }
      first = first + kLanes < count ? first + kLanes : 0;
    } while (first != start);
  }

  // Keeping these bounds for the visits would take an array as long as the list of boxes.
  template <class BoundOf>
  __device__ static int likeliest_span(int count, BoundOf bound_of) {
    Reals lowest = reals(kInfinity);
    Ints where{};
    for (int first = 0; first < count; first += kLanes) {
      const Reals bound = bound_of(span(first, count)).value;
      where = bound < lowest ? ints(first) : where;
      lowest = min(bound, lowest);
    }
    return lane_value(where, lowest_lane(lowest));
  }

  __device__ static int lowest_lane(Reals values) { return lowest_bit(ballot(values == lane_min(values))); }

  __device__ void search_block(int block) {
    const Vec3<int> corner = tiling_.block_corner(block);
    const Real* peaks = peaks_.tiles + block * kBlockTiles;
    const auto bound_of = [&](Span at) { return box_bound(tiling_.tile_corner(corner, at.index()), kSide, peaks, at); };
    each_promising(tiling_.block_tiles, bound_of,
                   [&](int slot) { search_tile(tiling_.tile_corner(corner, slot), peaks[slot]); });
  }

  __device__ void search_tile(Vec3<int> corner, Real peak) {
    each_square_of_tile(tiling_.shape, corner, [&](const Square& square) {
      const Real z = Real(square.z) - target_.z;
      if (tiling_.shape.is_deep() && !any(cost_.bound(reals(abs(z) * spacing_.z), reals(peak)) <= best)) return;
      Reals costs = reals(kInfinity), distances{};
      Ints pixels{};
      map_.each_in<4>(square, [&](int i, const Pixels& some) {
        const Vec3<Reals> pixel = square.position(i);
        const Reals distance = quick_sqrt(squared_length(spacing_, z, pixel.y - target_.y, pixel.x - target_.x));
        const Reals cost = cost_.of(distance, some);
        distances = cost < costs ? distance : distances;
        pixels = cost < costs ? square.at(i).index() : pixels;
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
  Vec3<Real> spacing_, target_;
};

}  // namespace GEOSKEL_KERNELS
