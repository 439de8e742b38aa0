// Lists of points whose lengths stay on the device. A list has room for its longest possible length, and a fixed number
// of tasks stride over however much of it is used.
#pragma once

#include "weighted_hausdorff/tiles.cuh"

namespace GEOSKEL_KERNELS {

// One map's list, in pixels.
struct Points {
  Real *z, *y, *x;  // z is null where it is always 0
  int count;

  __device__ Vec3<Reals> load_span(Span at) const { return {z ? load(z, at) : reals(0), load(y, at), load(x, at)}; }
  __device__ Vec3<Real> operator[](int i) const { return {z ? z[i] : 0, y[i], x[i]}; }

  __device__ void append(Mask chosen, Vec3<Reals> points) {
    if (z) store_packed(z + count, chosen, points.z);
    store_packed(y + count, chosen, points.y);
    store_packed(x + count, chosen, points.x);
    count += GEOSKEL_KERNELS::count(chosen);
  }
};

struct PointLists {
  Real *z, *y, *x;
  int* counts;
  int capacity;

  PointLists() = default;
  PointLists(Workspace& work, int64_t maps, int capacity, bool has_depth)
      : z(has_depth ? work.take<Real>(maps * capacity) : nullptr),
        y(work.take<Real>(maps * capacity)),
        x(work.take<Real>(maps * capacity)),
        counts(work.take<int>(maps)),
        capacity(capacity) {}

  __device__ Points of(int64_t map) const { return starting(map, counts[map]); }
  __device__ Points starting(int64_t map, int count) const {
    return {z ? z + map * capacity : nullptr, y + map * capacity, x + map * capacity, count};
  }
};

// How many tasks share a list: one for each group of points of a typical target, with 1% of the pixels on.
inline int tasks_for_list(const PointLists& lists, Shape shape, int group) {
  return max(ceil_div(min(lists.capacity, max(shape.pixels() / 64, 256)), group), 1);
}

// Calls body(span) for this task's share of the groups.
template <class Body>
__device__ inline void each_group(const Task& task, int tasks, int count, int group, Body body) {
  for (int64_t first = task.index * group; first < count; first += int64_t(tasks) * group)
    body(span(int(first), min(int(first) + group, count)));
}

__device__ inline Vec3<Reals> nearest_pixel(Shape shape, Vec3<Reals> point) {
  const auto nearest = [](Reals at, int size) {
    return convert<Real>(convert<Int>(min(max(at + Real(0.5), Real(0)), Real(size - 1))));
  };
  return {nearest(point.z, shape.depth), nearest(point.y, shape.height), nearest(point.x, shape.width)};
}

__device__ inline Ints pixel_index(Shape shape, Vec3<Reals> pixel) {
  return (convert<Int>(pixel.z) * shape.height + convert<Int>(pixel.y)) * shape.width + convert<Int>(pixel.x);
}

// Lists the pixels that choose(map number, map, span) picks, in the order of the tiles. A map with fewer than
// `least_targets` gets an empty list.
template <class Choose>
PointLists list_pixels(Workspace& work, Batch batch, int least_targets, Choose choose) {
  const Tiling tiling(batch.shape());
  const PointLists lists(work, batch.maps(), batch.shape().pixels(), batch.shape().is_deep());
  const auto tally = [=] __device__(int64_t number, const Map& map, Span at) {
    return ones_where(choose(number, map, at));
  };
  const Survey counts = survey(work, batch, tiling, least_targets, 0, tally, Add());

  launch(work.device, batch.maps(), tiling.tile_count(), [=] __device__(Task task) {
    const int own = int(counts.tiles[task.flat]), slot = task.index % kBlockTiles;
    const bool is_last = task.index == tiling.tile_count() - 1;
    if (own == 0 && !is_last) return;
    Ints earlier{};
    each_span(0, task.index / kBlockTiles,
              [&](Span at) { earlier += load<Int>(counts.blocks + task.map * tiling.block_count(), at); });
    each_span(0, slot, [&](Span at) { earlier += load<Int>(counts.tiles + task.flat - slot, at); });
    Points points = lists.starting(task.map, lane_sum(earlier));
    if (is_last) store_once(lists.counts + task.map, points.count + own);
    if (own == 0) return;

    const Map map = batch.map(task.map);
    each_square_of_tile(tiling.shape, tiling.tile_corner(task.index), [&](const Square& square) {
      square.each([&](int cell, Span at) {
        const Mask chosen = choose(task.map, map, at);
        if (any(chosen)) points.append(chosen, {reals(Real(square.z)), square.y(cell), square.x(cell)});
      });
    });
  });
  return lists;
}

inline PointLists list_target_pixels(Workspace& work, Batch batch) {
  return list_pixels(work, batch, /*least_targets=*/1,
                     [] __device__(int64_t, const Map& map, Span at) { return load<Int>(map.labels, at) == kOn; });
}

}  // namespace GEOSKEL_KERNELS
