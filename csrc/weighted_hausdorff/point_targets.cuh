// Targets given as lists of points, which may lie off the pixel grid.
#pragma once

#include "weighted_hausdorff/points.cuh"

namespace GEOSKEL_KERNELS {

// The lists travel in the kernel's arguments: a copy from the host could not be captured in a CUDA graph.
struct GivenPoints {
  static constexpr int kMaps = 64;
  PointList lists[kMaps];
};

// Gathers the points into one buffer, dropping those whose nearest pixel does not count.
inline PointLists list_given_points(Workspace& work, Labels labels, const std::vector<PointList>& given) {
  const Layout layout = labels.layout;
  int longest = 0;
  for (const PointList& list : given) longest = max(longest, list.count);
  const PointLists lists(work, layout.maps(), longest, layout.shape.axes == 3);

  for (int64_t first_map = 0; first_map < layout.maps(); first_map += GivenPoints::kMaps) {
    const int64_t maps = min(layout.maps() - first_map, int64_t(GivenPoints::kMaps));
    GivenPoints chunk{};
    for (int i = 0; i < maps; ++i) chunk.lists[i] = given[layout.plane(first_map + i)];
    launch(work.device, maps, 1, [=] __device__(Task task) {
      const int64_t map = first_map + task.map;
      const PointList source = chunk.lists[task.map];
      const int axes = layout.shape.axes;
      MapInfo* info = labels.info + map;
      Points points = lists.starting(map, 0);
      Reals overhang{};
      Mask is_wrong{};
      each_span(0, source.count, [&](Span at) {
        const auto coordinate = [&](int from_last) {
          Reals value = load_any(source.coordinates, Scattered{(at.index() + 1) * axes - from_last, at.active()});
          Mask is_sane = abs(value) <= Real(1 << 24);
          is_wrong |= !is_sane;
          return is_sane ? value : reals(0);
        };
        const auto beyond = [](Reals at, int start, int stop) { return gap(at, Real(-start - 1), stop + start + 2); };
        const Vec3<Reals> point{axes == 3 ? coordinate(3) : reals(0), coordinate(2), coordinate(1)};
        const Ints pixel = pixel_index(layout.shape, nearest_pixel(layout.shape, point));
        const Mask counts = load<Int>(labels.of(map), Scattered{pixel, at.active()}) != kIgnored;
        Reals outside =
            squared_length(info->spacing, beyond(point.z, info->start.z, info->stop.z),
                           beyond(point.y, info->start.y, info->stop.y), beyond(point.x, info->start.x, info->stop.x));
        overhang = counts ? max(outside, overhang) : overhang;
        points.append(counts, point);
      });
      if (any(is_wrong)) flag(labels.faults + map, kBadPoint);
      store_once(&info->overhang, sqrt(lane_max(overhang)));
      store_once(&info->on, points.count);
      store_once(lists.counts + map, points.count);
    });
  }
  return lists;
}

// Each pixel's distance to the nearest point. A square tries only the points that could be nearest to some of it.
// Maps with fewer than `least_points` are left unwritten.
inline Real* distances_to_points(Workspace& work, Labels labels, PointLists lists, int least_points) {
  const Shape shape = labels.layout.shape;
  Real* distances = work.take<Real>(labels.layout.maps() * shape.pixels());
  launch(work.device, labels.layout.maps(), Square::count(shape), [=] __device__(Task task) {
    const Points points = lists.of(task.map);
    if (points.count < least_points) return;
    const Square square = Square::numbered(shape, task.index);
    const Vec3<Real> spacing = labels.info[task.map].spacing;
    const Real z = Real(square.z), top = Real(square.top), left = Real(square.left);

    Reals enough = reals(kInfinity);  // no pixel is farther than this from its nearest point
    each_span(0, points.count, [&](Span at) {
      const Vec3<Reals> point = points.load_span(at);
      const auto far_side = [](Reals from_first) { return max(from_first, Real(kSide - 1) - from_first); };
      Reals farthest = squared_length(spacing, point.z - z, far_side(point.y - top), far_side(point.x - left));
      enough = at.active() ? min(farthest, enough) : enough;
    });
    const Real limit = lane_min(enough) * Real(1.001);

    Reals least[kSquare / kLanes];
    for (Reals& value : least) value = reals(kInfinity);
    for (int first = 0; first < points.count; first += kLanes) {
      const Span at = span(first, points.count);
      const Vec3<Reals> some = points.load_span(at);
      Reals nearest = squared_length(spacing, some.z - z, gap(some.y, top, kSide), gap(some.x, left, kSide));
      for (uint32_t bits = ballot(at.active() & (nearest <= limit)); bits; bits &= bits - 1) {
        const Vec3<Real> point = points[first + lowest_bit(bits)];
        GEOSKEL_UNROLL
        for (int i = 0; i < kSquare / kLanes; ++i)
          least[i] =
              min(squared_length(spacing, z - point.z, square.y(i * kLanes) - point.y, square.x(i * kLanes) - point.x),
                  least[i]);
      }
    }
    GEOSKEL_UNROLL
    for (int i = 0; i < kSquare / kLanes; ++i)
      store(distances + task.map * shape.pixels(), square.at(i * kLanes), sqrt(least[i]));
  });
  return distances;
}

}  // namespace GEOSKEL_KERNELS
