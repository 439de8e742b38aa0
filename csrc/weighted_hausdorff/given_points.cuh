// Targets given as lists of points, which may lie off the pixel grid.
#pragma once

#include "core/loss.cuh"
#include "primitives/point_order.cuh"

namespace GEOSKEL_KERNELS {

// Gathers each map's points into one buffer, dropping those whose nearest pixel does not count.
struct GatherPoints {
  // The lists travel in the kernel's arguments: a copy from the host could not be captured in a CUDA graph.
  static constexpr int kMaps = 128;

  Labels labels;
  PointLists lists;
  int64_t first_map;
  PointList given[kMaps];

  Tasks tasks() const { return {1, 0, kTeam}; }

  __device__ void operator()(const Task& task) const {
    const int64_t map = first_map + task.map;
    if (task.member.rank == 0) Summarise{labels}.summarise(map);
    sync_team(task);

    const Shape shape = labels.layout.shape;
    const PointList source = given[task.map];
    MapInfo& info = labels.info[map];
    Reals overhang{};
    Mask is_wrong{};
    int listed = 0;
    for (int first = 0; first < source.count; first += task.member.count * kLanes) {
      const Span at = span(first + task.member.rank * kLanes, source.count);
      const auto read = load_any<3>(source.coordinates, [&](int axis) {
        return Scattered{(at.index() + 1) * shape.axes - 3 + axis, at.active() & (ints(axis + shape.axes) >= 3)};
      });
      const auto coordinate = [&](int axis) {
        const Mask is_sane = abs(read[axis]) <= Real(1 << 24);
        is_wrong |= !is_sane;
        return is_sane ? read[axis] : reals(0);
      };
      const Vec3<Reals> point{coordinate(0), coordinate(1), coordinate(2)};
      const Ints pixel = pixel_index(shape, nearest_pixel(shape, point));
      const Mask counts = load<Int>(labels.of(map), Scattered{pixel, at.active()}) != kIgnored;
      const auto beyond = [](Reals at, int start, int stop) { return gap(at, Real(start - 1), stop - start + 2); };
      const Reals outside =
          squared_length(info.spacing, beyond(point.z, info.start.z, info.stop.z),
                         beyond(point.y, info.start.y, info.stop.y), beyond(point.x, info.start.x, info.stop.x));
      overhang = counts ? max(outside, overhang) : overhang;

      const Reals own = reals(Real(count(counts)));
      lists.starting(map, listed + int(first_lane(fold_members<Add>(task, own, 0, task.member.rank))))
          .append(counts, point);
      listed += int(first_lane(fold_team<Add>(task, own)));
    }
    if (any(is_wrong)) flag(labels.faults + map, kBadPoint);
    const Real farthest = sqrt(lane_max(fold_team<Largest>(task, overhang)));
    if (task.member.rank == 0) once([&] { info.overhang = farthest, info.on = lists.counts[map] = listed; });
  }
};

// Also summarises the labels.
inline PointLists list_given_points(Loss& loss) {
  const Layout layout = loss.call.layout;
  const std::vector<PointList>& given = loss.call.truth.points;
  int longest = 0;
  for (const PointList& list : given) longest = max(longest, list.count);
  GatherPoints gather{loss.labels(), {loss.work, layout.maps(), longest, layout.shape.axes == 3}, 0, {}};
  for (; gather.first_map < layout.maps(); gather.first_map += GatherPoints::kMaps) {
    const int64_t maps = min(layout.maps() - gather.first_map, int64_t(GatherPoints::kMaps));
    for (int i = 0; i < maps; ++i) gather.given[i] = given[layout.plane(gather.first_map + i)];
    launch({loss.call.device, maps}, gather);
  }
  return in_tile_order(loss.work, layout.maps(), layout.shape, gather.lists);
}

}  // namespace GEOSKEL_KERNELS
