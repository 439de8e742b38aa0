// Targets given as lists of points, which may lie off the pixel grid.
#pragma once

#include "weighted_hausdorff/point_order.cuh"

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
  return in_tile_order(work, layout.maps(), layout.shape, lists);
}

}  // namespace GEOSKEL_KERNELS
