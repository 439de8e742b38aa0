// Cuts a map into windows that fit a team's scratch, where several rounds of erosion need no trip through memory. A
// window is a core, and a halo that is one wider than its rounds can spoil. Ignored pixels, and cells beyond the map,
// hold NaN, which never wins a comparison.
#pragma once

#include "primitives/spans.cuh"

namespace GEOSKEL_KERNELS {

struct Windows {
  static constexpr int kPlanes = 4;  // the most that a kernel keeps of each

  Shape shape;
  int steps;  // rounds in a launch
  Vec3<int> core, halo, counts;
  int pitch, plane, cells;

  Windows(Shape shape, int rounds) : shape(shape), core{shape.depth, shape.height, shape.width} {
    // The CPU's windows fit its second-level cache, or for volumes its third.
    const int most_cells = kIsGpu ? (kTeamScratch - kLanes) / kPlanes - kTeam : shape.is_deep() ? 350'000 : 24'000;
    const int most_steps = kIsGpu ? (shape.is_deep() ? 1 : 3) : (shape.is_deep() ? 4 : 12);
    steps = ceil_div(rounds, ceil_div(rounds, most_steps));
    while (measure() > most_cells) {
      int& longer = core.z > core.y ? core.z : core.y;
      if (core.x > kLanes && core.x >= 4 * longer)
        core.x = ceil_div(core.x, 2 * kLanes) * kLanes;
      else
        longer -= max(longer / 128, 1);
    }
    counts = {ceil_div(shape.depth, core.z), ceil_div(shape.height, core.y), ceil_div(shape.width, core.x)};
    core.z = ceil_div(shape.depth, counts.z), core.y = ceil_div(shape.height, counts.y);
    cells = int(measure());
  }

  __host__ __device__ int count() const { return counts.z * counts.y * counts.x; }

  // Both call body(offset) for each neighbour, in memory order.
  template <class Body>
  __device__ void each_in_cross(Body body) const {
    const auto layer = [&] { body(-pitch), body(-1), body(1), body(pitch); };
    shape.is_deep() ? (body(-plane), layer(), body(plane)) : layer();
  }

  template <class Body>
  __device__ void each_in_box(Body body) const {
    const auto layer = [&](int z) {
      unrolled<9>([&](int i) {
        if (z != 0 || i != 4) body(z * plane + (i / 3 - 1) * pitch + i % 3 - 1);
      });
    };
    shape.is_deep() ? (layer(-1), layer(0), layer(1)) : layer(0);
  }

 private:
  int64_t measure() {
    const auto around = [&](int part, int whole) { return part < whole ? steps + 1 : 1; };
    halo = {shape.is_deep() ? around(core.z, shape.depth) : 0, around(core.y, shape.height),
            around(core.x, shape.width)};
    pitch = core.x + 2 * halo.x, plane = pitch * (core.y + 2 * halo.y);
    return int64_t(plane) * (core.z + 2 * halo.z);
  }
};

class Window {
 public:
  __device__ Window(const Windows& windows, int index, Member member) : windows_(windows), member_(member) {
    const Vec3<int> core = windows.core;
    const int row = index / windows.counts.x, plane = row / windows.counts.y;
    start_ = {plane * core.z, (row - plane * windows.counts.y) * core.y, (index - row * windows.counts.x) * core.x};
    stop_ = {min(start_.z + core.z, windows.shape.depth), min(start_.y + core.y, windows.shape.height),
             min(start_.x + core.x, windows.shape.width)};
  }

  // Calls body(cells, pixels) over this member's share of the map's pixels that lie within `reach` of the core, and
  // end_row() after each row.
  template <class Body, class EndRow>
  __device__ void each_pixel(int reach, Body body, EndRow end_row) const {
    const Shape shape = windows_.shape;
    const Vec3<int> halo = windows_.halo;
    const int front = max(start_.z - reach, 0), back = min(stop_.z + reach, shape.depth);
    const int top = max(start_.y - reach, 0), bottom = min(stop_.y + reach, shape.height);
    const int left = max(start_.x - reach, 0), right = min(stop_.x + reach, shape.width);
    for (int z = front, y = top + member_.rank; z < back; ++z, y -= bottom - top)
      for (; y < bottom; y += member_.count) {
        const int cell =
            (z - start_.z + halo.z) * windows_.plane + (y - start_.y + halo.y) * windows_.pitch + halo.x - start_.x;
        const int pixel = (z * shape.height + y) * shape.width;
        each_span_quickly(left, right, [&](Span at) { body(at + cell, at + pixel); });
        end_row();
      }
  }

  template <class Body>
  __device__ void each_pixel(int reach, Body body) const {
    each_pixel(reach, body, [] {});
  }

  // Calls body(cells) over at least those, in flat spans, all of whose neighbours lie in the window.
  template <class Body>
  __device__ void each_cell(int reach, Body body) const {
    const bool is_deep = windows_.shape.is_deep();
    const int layer = is_deep ? windows_.plane : windows_.pitch, halo = is_deep ? windows_.halo.z : windows_.halo.y;
    const int layers = is_deep ? stop_.z - start_.z : stop_.y - start_.y, beyond = min(reach, halo - 1);
    const int first = (halo - beyond) * layer, end = (halo + layers + beyond) * layer;
    each_span_quickly(first, end, member_, body);
  }

 private:
  const Windows& windows_;
  Member member_;
  Vec3<int> start_, stop_;
};

}  // namespace GEOSKEL_KERNELS
