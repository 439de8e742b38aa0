// Puts lists of points in the order of the tiles, as lists of pixels are, so that close points are handled together.
#pragma once

#include "primitives/points.cuh"
#include "primitives/reductions.cuh"
#include "primitives/tiles.cuh"

namespace GEOSKEL_KERNELS {

struct KeyedLists {
  PointLists lists;
  Real* keys;  // tile numbers, which are below 2^24
};

struct NumberTiles {
  KeyedLists keyed;
  Tiling tiling;

  Tasks tasks() const { return {ceil_div(keyed.lists.capacity, 4 * kLanes)}; }

  __device__ void operator()(const Task& task) const {
    const Points points = keyed.lists.of(task.map);
    each_span(task.index * 4 * kLanes, min((task.index + 1) * 4 * kLanes, points.count), [&](Span at) {
      const Vec3<Reals> pixel = nearest_pixel(tiling.shape, points.load_span(at));
      store(keyed.keys + task.map * keyed.lists.capacity, at,
            tiling.tile_of({convert<Int>(pixel.z), convert<Int>(pixel.y), convert<Int>(pixel.x)}));
    });
  }
};

// One pass of a radix sort. Each team picks out one digit's points, each member from a stretch of its own, so their
// order owes nothing to chance.
struct SortByDigit {
  KeyedLists from, to;
  int shift, digits;

  Tasks tasks() const { return {digits, 0, from.lists.capacity > 32 * kLanes ? kTeam : 2}; }

  __device__ void operator()(const Task& task) const {
    const Points points = from.lists.of(task.map);
    const int64_t list = task.map * from.lists.capacity;
    const int stretch = ceil_div(points.count, task.member.count), first = task.member.rank * stretch;
    const auto each_key = [&](auto use) {
      each_fetched<4>(
          first, min(first + stretch, points.count), [&](Span at) { return load(from.keys + list, at); },
          [&](Span at, Reals key) {
            use(at, key, at.active() ? convert<Int>(key) >> shift & (kBlockTiles - 1) : ints(digits));
          });
    };
    Ints lower{}, equal{};
    each_key([&](Span, Reals, Ints digit) {
      lower = digit < task.index ? lower + 1 : lower, equal = digit == task.index ? equal + 1 : equal;
    });
    const Ints earlier = convert<Int>(fold_team<Add>(task, convert<Real>(lower))) +
                         convert<Int>(fold_members<Add>(task, convert<Real>(equal), 0, task.member.rank));
    Points sorted = to.lists.starting(task.map, lane_sum(earlier));
    each_key([&](Span at, Reals key, Ints digit) {
      const Mask chosen = digit == task.index;
      if (!any(chosen)) return;
      const Vec3<Reals> some = points.load_span(at);
      store_packed(to.keys + list + sorted.count, chosen, key);
      sorted.append(chosen, some);
    });
  }
};

// May overwrite `lists`.
inline PointLists in_tile_order(Workspace& work, int64_t maps, Shape shape, PointLists lists) {
  constexpr int kDigitBits = 6, kLongestUnsorted = 128;
  static_assert(1 << kDigitBits == kBlockTiles);
  if (lists.capacity <= kLongestUnsorted) return lists;

  const Tiling tiling(shape);
  const int64_t size = maps * lists.capacity;
  KeyedLists from{lists, work.take<Real>(size)},
      to{{work, maps, lists.capacity, lists.z != nullptr}, work.take<Real>(size)};
  to.lists.counts = lists.counts;
  launch({work.device, maps}, NumberTiles{from, tiling});
  for (int shift = 0, last = tiling.tile_count() - 1; last >> shift; shift += kDigitBits) {
    launch({work.device, maps}, SortByDigit{from, to, shift, min((last >> shift) + 1, kBlockTiles)});
    std::swap(from, to);
  }
  return from.lists;
}

}  // namespace GEOSKEL_KERNELS
