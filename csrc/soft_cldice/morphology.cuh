// Erosion and dilation on padded maps, where each neighbour lies at a fixed offset. Padding and ignored pixels hold
// NaN, which never wins a comparison.
#pragma once

#include "core/lanes.cuh"

namespace GEOSKEL_KERNELS {

// One spare cell after each row, one spare row after each plane, and a margin before and after the whole.
struct PaddedGrid {
  Shape shape;
  int pitch, plane, margin, cells;

  explicit PaddedGrid(Shape shape)
      : shape(shape),
        pitch(shape.width + 1),
        plane(pitch * (shape.height + 1)),
        margin((shape.is_deep() ? plane : 0) + pitch + 1),
        cells(shape.depth * plane) {}

  __host__ __device__ int64_t stride() const { return int64_t(cells) + 2 * margin; }
  __host__ __device__ int rows() const { return shape.depth * (shape.height + 1); }

  // The pixel at which a padded row starts, or -1 for a spare row.
  __device__ int first_pixel(int row) const {
    const int z = row / (shape.height + 1), y = row - z * (shape.height + 1);
    return y < shape.height ? (z * shape.height + y) * shape.width : -1;
  }

  // Both call body(number, offset) for each neighbour, in memory order. The pixel itself has number 0.
  template <class Body>
  __device__ void each_in_cross(Body body) const {
    if (shape.is_deep()) body(1, -plane);
    body(2, -pitch), body(3, -1), body(4, 1), body(5, pitch);
    if (shape.is_deep()) body(6, plane);
  }

  template <class Body>
  __device__ void each_in_box(Body body) const {
    const auto layer = [&](int z) {
      GEOSKEL_UNROLL
      for (int i = 0; i < 9; ++i)
        if (z != 0 || i != 4) body(9 * (z + 1) + i + 1, z * plane + (i / 3 - 1) * pitch + i % 3 - 1);
    };
    if (shape.is_deep()) layer(-1);
    layer(0);
    if (shape.is_deep()) layer(1);
  }
};

// A pixel keeps its own value in a tie; otherwise the first neighbour in memory wins.
struct Choice {
  Reals value;
  Ints neighbour;
};

__device__ inline Choice erode(const PaddedGrid& grid, const Real* map, Span at) {
  const Reals own = load(map, at);
  Choice least{own, Ints{}};
  grid.each_in_cross([&](int number, int offset) {
    const Reals value = load(map, at + offset);
    least = {min(value, least.value), value < least.value ? ints(number) : least.neighbour};
  });
  if (kIsGpu) least.value = own == own ? least.value : own;  // fminf would replace a NaN
  return least;
}

__device__ inline Choice dilate(const PaddedGrid& grid, const Real* map, Span at) {
  Choice most{load(map, at), Ints{}};
  grid.each_in_box([&](int number, int offset) {
    const Reals value = load(map, at + offset);
    most = {max(value, most.value), value > most.value ? ints(number) : most.neighbour};
  });
  return most;
}

// One byte holds both choices of a pixel.
constexpr int kCrossBits = 3, kCrossMask = (1 << kCrossBits) - 1, kNoChoice = 255;

__device__ inline Ints pack_choices(const Choice& erosion, const Choice& dilation) {
  return erosion.neighbour | dilation.neighbour << kCrossBits;
}

// The transposes: each pixel collects from the neighbours that chose it.
__device__ inline Reals collect_erosion(const PaddedGrid& grid, const Real* from, const uint8_t* choices, Span at) {
  Reals sum{};
  const auto collect = [&](int number, int offset) {
    sum = (load<Int>(choices, at + -offset) & kCrossMask) == number ? sum + load(from, at + -offset) : sum;
  };
  collect(0, 0);
  grid.each_in_cross(collect);
  return sum;
}

__device__ inline Reals collect_dilation(const PaddedGrid& grid, const Real* from, const uint8_t* choices, Span at) {
  Reals sum{};
  const auto collect = [&](int number, int offset) {
    sum = load<Int>(choices, at + -offset) >> kCrossBits == number ? sum + load(from, at + -offset) : sum;
  };
  collect(0, 0);
  grid.each_in_box(collect);
  return sum;
}

}  // namespace GEOSKEL_KERNELS
