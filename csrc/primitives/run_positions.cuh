// A pixel's position from its index, for passes that walk a map in flat runs.
#pragma once

#include "primitives/arithmetic.cuh"
#include "primitives/spans.cuh"

namespace GEOSKEL_KERNELS {

// Counting from the run's first row keeps the dividends small.
class RunPositions {
 public:
  __device__ RunPositions(Shape shape, int run) : width_(shape.width), height_(shape.height) {
    const int row = run * kRun / shape.width, last_row = (run * kRun + kRun - 1) / shape.width, z = row / shape.height;
    origin_ = row * shape.width, z_ = Real(z), y_ = Real(row - z * shape.height);
    is_in_one_plane_ = last_row < (z + 1) * shape.height;
  }

  __device__ Vec3<Reals> of(Span at) const {
    const Reals column = convert<Real>(at.index() - origin_), rows = width_.quotient(column);
    const Reals x = column - rows * width_.value, y = y_ + rows;
    if (is_in_one_plane_) return {reals(z_), y, x};
    const Reals planes = height_.quotient(y);
    return {z_ + planes, y - planes * height_.value, x};
  }

 private:
  Divisor width_, height_;
  int origin_;
  Real z_, y_;
  bool is_in_one_plane_;
};

}  // namespace GEOSKEL_KERNELS
