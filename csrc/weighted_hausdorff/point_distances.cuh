// Each pixel's distance to the nearest of a list of points. A square tries only those that could be nearest to some of
// it.
#pragma once

#include "core/labels.cuh"
#include "primitives/boxes.cuh"
#include "primitives/tiles.cuh"

namespace GEOSKEL_KERNELS {

struct PointsNearSquare {
  const BoxedLists& boxed;
  int64_t map;
  const MapInfo& info;
  Vec3<Real> corner;

  // Calls body(span, its points) for at least the points within `reach` of the square.
  template <class Body>
  __device__ void each_within(Real reach, Body body) const {
    constexpr Real kHalf = Real(kSide - 1) / 2;
    const Vec3<Real> step = info.spacing;
    const Vec3<Real> radius{step.z > 0 ? reach / step.z + 1 : 1, reach / step.y + kHalf + 1,
                            reach / step.x + kHalf + 1};
    const Points points = boxed.lists.of(map);
    BoxesInZone boxes(boxed, map, Zone::around({corner.z, corner.y + kHalf, corner.x + kHalf}, radius));
    for (int box; (box = boxes.next()) >= 0;)
      each_span_of_box(box, points.count, [&](Span at) { body(at, points.load_span(at)); });
  }

  // A squared distance within which each pixel has a point. The search widens from the points' likely spacing.
  __device__ Real enough() const {
    const auto far_side = [](Reals from_first) { return max(from_first, Real(kSide - 1) - from_first); };
    Reals least = reals(kInfinity);
    for (Real reach = info.diagonal / sqrt(4 * Real(info.on)); !any(least < kInfinity); reach *= 2)
      each_within(reach, [&](Span at, const Vec3<Reals>& point) {
        const Reals farthest = squared_length(info.spacing, point.z - corner.z, far_side(point.y - corner.y),
                                              far_side(point.x - corner.x));
        least = at.active() ? min(farthest, least) : least;
      });
    return lane_min(least) * Real(1.001);
  }

  template <class Body>
  __device__ void each_candidate(Body body) const {
    const Real limit = enough();
    each_within(sqrt(limit), [&](Span at, const Vec3<Reals>& some) {
      const Reals nearest =
          squared_length(info.spacing, some.z - corner.z, gap(some.y, corner.y, kSide), gap(some.x, corner.x, kSide));
      for (uint32_t bits = ballot(at.active() & (nearest <= limit)); bits; bits &= bits - 1) {
        const int lane = lowest_bit(bits);
        body(Vec3<Real>{lane_value(some.z, lane), lane_value(some.y, lane), lane_value(some.x, lane)});
      }
    });
  }
};

struct MeasureToPoints {
  static constexpr int kRegisters = 80;

  Labels labels;
  BoxedLists boxed;
  int least_points;  // 1 or more. Maps with fewer are left unwritten
  Real* distances;

  Tasks tasks() const { return {Square::count(labels.layout.shape)}; }

  __device__ void operator()(const Task& task) const {
    const Shape shape = labels.layout.shape;
    const MapInfo info = labels.info[task.map];
    if (info.on < least_points) return;
    const Square square = Square::numbered(shape, task.index);
    const PointsNearSquare points{boxed, task.map, info, {Real(square.z), Real(square.top), Real(square.left)}};
    auto least = several<kSquareSpans>([](int) { return reals(kInfinity); });
    points.each_candidate([&](Vec3<Real> point) {
      unrolled<kSquareSpans>([&](int i) {
        const Vec3<Reals> pixel = square.position(i);
        least[i] = min(squared_length(info.spacing, pixel.z - point.z, pixel.y - point.y, pixel.x - point.x), least[i]);
      });
    });
    unrolled<kSquareSpans>([&](int i) { store(distances + task.map * shape.pixels(), square.at(i), sqrt(least[i])); });
  }
};

}  // namespace GEOSKEL_KERNELS
