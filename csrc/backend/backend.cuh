// The vocabulary that every kernel is written in.
//
// A kernel is a function of one Task, which `kLanes` lanes run in step: a warp on CUDA, a SIMD register on the CPU. A
// `Reals`, `Ints` or `Mask` holds a value for each lane; a `Real` or an `int` is the same in all of them. Kernels
// choose between lane values with `mask ? a : b` and branch only on shared values, which the CPU compiler enforces, so
// every lane of a warp reaches every shuffle and barrier.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "kernels.h"

// Each precision is compiled on its own, into its own namespace.
#ifdef GEOSKEL_FLOAT64
#define GEOSKEL_KERNELS geoskel::float64
#else
#define GEOSKEL_KERNELS geoskel::float32
#endif

namespace GEOSKEL_KERNELS {

#ifdef GEOSKEL_FLOAT64
using Real = double;
#else
using Real = float;
#endif

constexpr bool kIsFloat32 = sizeof(Real) == 4;
constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
constexpr Real kNaN = std::numeric_limits<Real>::quiet_NaN();
constexpr Real kTiny = std::numeric_limits<Real>::min();
constexpr Real kHuge = std::numeric_limits<Real>::max();

struct Task {
  int64_t map;
  int index;      // among the tasks of its map
  int64_t flat;   // among all tasks
  Real* scratch;  // this task's own, uninitialised
  int rank;       // within its team; member r's scratch follows member r - 1's
};

template <class T>
__host__ __device__ constexpr T ceil_div(T count, int size) {
  return (count + size - 1) / size;
}

template <class To, class From>
__device__ inline To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

}  // namespace GEOSKEL_KERNELS

#ifdef __CUDACC__
#include "backend/cuda_lanes.cuh"
#include "backend/cuda_launch.cuh"
#else
#include "backend/cpu_lanes.h"
#include "backend/cpu_launch.h"
#include "backend/cpu_math.h"
#include "backend/cpu_memory.h"
#endif
