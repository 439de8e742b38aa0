// A box-shaped region of a map.
#pragma once

#include "backend/backend.cuh"

namespace GEOSKEL_KERNELS {

// From `start` up to, but without, `stop`, so that zones side by side share no point.
struct Zone {
  Vec3<Real> start, stop;

  __device__ Mask holds(const Vec3<Reals>& point) const { return touches(point, point); }

  __device__ Mask touches(const Vec3<Reals>& low, const Vec3<Reals>& high) const {
    return (low.z < stop.z) & (high.z >= start.z) & (low.y < stop.y) & (high.y >= start.y) & (low.x < stop.x) &
           (high.x >= start.x);
  }

  __device__ static Zone around(Vec3<Real> middle, Vec3<Real> radius) {
    return {{middle.z - radius.z, middle.y - radius.y, middle.x - radius.x},
            {middle.z + radius.z, middle.y + radius.y, middle.x + radius.x}};
  }

  __device__ static Zone everywhere() { return around({0, 0, 0}, {kInfinity, kInfinity, kInfinity}); }
  __device__ static Zone nowhere() { return {{kInfinity, kInfinity, kInfinity}, {0, 0, 0}}; }
};

}  // namespace GEOSKEL_KERNELS
