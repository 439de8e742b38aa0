// Lists of points whose lengths stay on the device. A list has room for its longest possible length, and a fixed number
// of tasks stride over however much of it is used.
#pragma once

#include "primitives/spans.cuh"

namespace GEOSKEL_KERNELS {

// One map's list, in pixels.
struct Points {
  Real *z, *y, *x;  // z is null where it is always 0
  int count;

  __device__ Vec3<Reals> load_span(Span at) const { return {z ? load(z, at) : reals(0), load(y, at), load(x, at)}; }
  __device__ Vec3<Real> operator[](int i) const { return {z ? z[i] : 0, y[i], x[i]}; }

  __device__ void set(int i, Vec3<Real> point) const {
    once([&] { z[i] = point.z, y[i] = point.y, x[i] = point.x; });
  }

  __device__ void append(Mask chosen, Vec3<Reals> points) {
    if (z) store_packed(z + count, chosen, points.z);
    store_packed(y + count, chosen, points.y);
    store_packed(x + count, chosen, points.x);
    count += GEOSKEL_KERNELS::count(chosen);
  }
};

struct PointLists {
  Real *z = nullptr, *y = nullptr, *x = nullptr;
  int* counts = nullptr;
  int capacity = 0;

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
__host__ __device__ inline int tasks_for_list(const PointLists& lists, Shape shape, int group) {
  return max(ceil_div(min(lists.capacity, max(shape.pixels() / 64, 256)), group), 1);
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

}  // namespace GEOSKEL_KERNELS
