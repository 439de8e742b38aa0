// The vocabulary that every kernel is written in.
//
// A kernel is a named struct: `tasks()` says how each map's work is cut up, and `operator()` does one Task, which
// `kLanes` lanes run in step: a warp on CUDA, a SIMD register on the CPU. An optional `finish` runs once for each map,
// after all of the launch's tasks for it. Kernels that do not depend on each other can share a launch.
//
// A `Reals`, `Ints` or `Mask` holds a value for each lane; a `Real` or an `int` is the same in all of them. Kernels
// choose between lane values with `mask ? a : b` and branch only on shared values, which the CPU compiler enforces, so
// every lane of a warp reaches every shuffle and barrier.
#pragma once

#include "backend/system_headers.h"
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

struct Tasks {
  int per_map;
  int scratch = 0;  // Reals, for each member of a task's team
  int team = 1;     // on CUDA, the warps that share a task. The CPU's teams have one member
};

// One of several that share some work.
struct Member {
  int rank = 0, count = 1;
};

struct Task {
  int64_t map;
  int index;     // among the tasks of its map
  int64_t flat;  // among all tasks
  Member member;
  Real* scratch;  // this member's own: uninitialised, and aligned to 16 bytes
  int scratch_stride;
  Real* mailbox;  // the team's: kLanes Reals for each member

  __device__ Real* scratch_of(int rank) const { return scratch + (rank - member.rank) * scratch_stride; }
};

struct Queue {
  Device device;
  int64_t maps;
  int* arrivals = nullptr;  // a zero for each map, which a launch with a `finish` needs, and leaves as it found it
};

template <class Kernel, class = void>
constexpr bool kHasFinish = false;
template <class Kernel>
constexpr bool kHasFinish<Kernel, std::void_t<decltype(&Kernel::finish)>> = true;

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

// For the entry points, which kernels.h declares.
namespace geoskel {
using namespace GEOSKEL_KERNELS;
}

#ifdef __CUDACC__
#include "backend/cuda_lanes.cuh"
#include "backend/cuda_launch.cuh"
#else
#include "backend/cpu_lanes.h"
#include "backend/cpu_launch.h"
#include "backend/cpu_math.h"
#include "backend/cpu_memory.h"
#endif
