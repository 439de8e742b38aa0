// Just enough of CUDA to compile csrc/ as host C++. A block's threads run as fibers (fibers.cpp), and every
// load and store that they make is checked (memory.cpp). For tests only.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#define __host__
#define __device__
#define __global__
#define __shared__
#define __grid_constant__
#define __launch_bounds__(...)

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

struct alignas(16) float4 {
  float x, y, z, w;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

using cudaStream_t = void*;
enum cudaError_t { cudaSuccess, cudaErrorLaunchFailure };

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t);

namespace emulator {

enum class Wait { kNone, kShuffle, kBallot, kWarpBarrier, kBlockBarrier, kExit };

cudaError_t run_grid(const char* name, const cudaLaunchConfig_t& config, void (*thread)(const void*),
                     const void* arguments, size_t size);

// Stops this thread until its warp, or its block, has come to the same point.
void wait(Wait wait, uint64_t offered = 0);
uint64_t offered_by(int lane);
uint32_t votes();

void fence();

enum class Atomic { kAdd, kOr, kExchange };
int atomic(Atomic operation, int* at, int value);
unsigned long long atomic(Atomic operation, unsigned long long* at, unsigned long long value);

}  // namespace emulator

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
  const auto thread = [=] { kernel(arguments...); };
  static_assert(sizeof thread <= 4096, "a GPU takes 4 KiB of arguments");
  const auto call = [](const void* closure) { (*static_cast<decltype(thread)*>(closure))(); };
  return emulator::run_grid(__PRETTY_FUNCTION__, *config, call, &thread, sizeof thread);
}

inline void __syncthreads() { emulator::wait(emulator::Wait::kBlockBarrier); }
inline void __syncwarp() { emulator::wait(emulator::Wait::kWarpBarrier); }

inline unsigned __ballot_sync(unsigned, bool vote) {
  emulator::wait(emulator::Wait::kBallot, vote);
  return emulator::votes();
}

template <class T>
T __shfl_sync(unsigned, T value, int lane) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  emulator::wait(emulator::Wait::kShuffle, bits);
  bits = emulator::offered_by(lane);
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int step) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ step);
}

template <class T>
T atomicAdd(T* at, T value) {
  return emulator::atomic(emulator::Atomic::kAdd, at, value);
}

template <class T>
T atomicExch(T* at, T value) {
  return emulator::atomic(emulator::Atomic::kExchange, at, value);
}

inline int atomicOr(int* at, int value) { return emulator::atomic(emulator::Atomic::kOr, at, value); }
inline void __threadfence() { emulator::fence(); }

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }

// As on a GPU, a divisor beyond 2^126 gives zero.
inline float __fdividef(float a, float b) { return a * (fabsf(b) > 0x1p126f ? 0 : 1 / b); }
