// Puts lists of points in the order of the tiles, as lists of pixels are, so that close points are handled together.
#pragma once

#include <utility>

#include "weighted_hausdorff/points.cuh"

namespace GEOSKEL_KERNELS {

struct KeyedLists {
  PointLists lists;
  Real* keys;  // tile numbers, which are below 2^24
};

// One pass of a radix sort. Each task picks out one digit's points, so their order owes nothing to chance.
inline void sort_by_digit(const Device& device, int64_t maps, KeyedLists from, KeyedLists to, int shift, int digits) {
  launch(device, maps, digits, [=] __device__(Task task) {
    const Points points = from.lists.of(task.map);
    const int64_t list = task.map * from.lists.capacity;
    const auto digit = [&](Span at) { return load<Int>(from.keys + list, at) >> shift & (kBlockTiles - 1); };
    Ints earlier{};
    each_span_quickly(0, points.count, [&](Span at) {
      const Mask is_earlier = at.active() & (digit(at) < task.index);
      earlier = is_earlier ? earlier + 1 : earlier;
    });
    Points sorted = to.lists.starting(task.map, lane_sum(earlier));
    each_span_quickly(0, points.count, [&](Span at) {
      const Mask chosen = at.active() & (digit(at) == task.index);
      if (!any(chosen)) return;
      store_packed(to.keys + list + sorted.count, chosen, load(from.keys + list, at));
      sorted.append(chosen, points.load_span(at));
    });
    if (task.index == digits - 1) store_once(to.lists.counts + task.map, sorted.count);
  });
}

// May overwrite `lists`.
inline PointLists in_tile_order(Workspace& work, int64_t maps, Shape shape, PointLists lists) {
  constexpr int kDigitBits = 6, kLongestUnsorted = 128;
  static_assert(1 << kDigitBits == kBlockTiles);
  if (lists.capacity <= kLongestUnsorted) return lists;

  const Tiling tiling(shape);
  const KeyedLists given{lists, work.take<Real>(maps * lists.capacity)};
  const int tasks = ceil_div(lists.capacity, kRun);
  launch(work.device, maps, tasks, [=] __device__(Task task) {
    const Points points = lists.of(task.map);
    each_span_of_run(task.index, points.count, [&](Span at) {
      const Vec3<Reals> pixel = nearest_pixel(shape, points.load_span(at));
      store(given.keys + task.map * lists.capacity, at,
            tiling.tile_of({convert<Int>(pixel.z), convert<Int>(pixel.y), convert<Int>(pixel.x)}));
    });
  });

  KeyedLists from = given, to{{work, maps, lists.capacity, lists.z != nullptr}, work.take<Real>(maps * lists.capacity)};
  for (int shift = 0, last = tiling.tile_count() - 1; last >> shift; shift += kDigitBits) {
    sort_by_digit(work.device, maps, from, to, shift, min((last >> shift) + 1, kBlockTiles));
    std::swap(from, to);
  }
  return from.lists;
}

}  // namespace GEOSKEL_KERNELS
