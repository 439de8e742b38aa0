// Runs a kernel's tasks on torch's current CUDA stream: a warp for each task, or a block for each team.
#pragma once

#include <stdexcept>
#include <string>

#include "backend/cuda_lanes.cuh"

extern __shared__ float4 geoskel_shared_memory[];

namespace GEOSKEL_KERNELS {

constexpr int kTeam = 8;
constexpr int kSharedBytes = 48 * 1024;  // what every GPU grants a block unasked

struct Grid {
  int64_t tasks;
  int tasks_per_map, scratch_size;
  Real* spill;  // scratch that is too large for shared memory
};

template <bool kTeams, bool kSpills, class Kernel>
__global__ void __launch_bounds__(kTeam* kLanes) run_tasks(const __grid_constant__ Kernel kernel, Grid grid) {
  const int warp = threadIdx.x / kLanes, warps = blockDim.x / kLanes;
  const int64_t global_warp = int64_t(blockIdx.x) * warps + warp;
  Real* scratch = kSpills ? grid.spill + global_warp * grid.scratch_size
                          : reinterpret_cast<Real*>(geoskel_shared_memory) + warp * grid.scratch_size;
  const int64_t stride = int64_t(gridDim.x) * (kTeams ? 1 : warps);
  for (int64_t flat = kTeams ? blockIdx.x : global_warp; flat < grid.tasks; flat += stride) {
    int64_t map = flat / grid.tasks_per_map;
    kernel(Task{map, int(flat - map * grid.tasks_per_map), flat, scratch, kTeams ? warp : 0});
    kTeams ? sync_team() : sync_lanes();  // the next task reuses the scratch
  }
}

template <bool kTeams, bool kSpills, class Kernel>
void launch_blocks(const Device& device, int64_t blocks, int warps, Grid grid, const Kernel& kernel) {
  if (grid.tasks == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(unsigned(min(blocks, int64_t(1) << 20)));
  config.blockDim = dim3(warps * kLanes);
  config.dynamicSmemBytes = kSpills ? 0 : warps * grid.scratch_size * sizeof(Real);
  config.stream = static_cast<cudaStream_t>(device.stream);
  cudaError_t error = cudaLaunchKernelEx(&config, run_tasks<kTeams, kSpills, Kernel>, kernel, grid);
  if (error != cudaSuccess)
    throw std::runtime_error(std::string("geoskel_ops could not launch a CUDA kernel: ") + cudaGetErrorString(error) +
                             ". `geoskel info` shows what the kernels were built for.");
}

template <class Kernel>
void launch(const Device& device, int64_t maps, int tasks_per_map, int scratch_size, const Kernel& kernel) {
  constexpr int kMostWarps = 4;
  const Grid grid{maps * tasks_per_map, tasks_per_map, scratch_size, nullptr};
  const int warps = min(kSharedBytes / max(scratch_size * int(sizeof(Real)), 1), kMostWarps);
  launch_blocks<false, false>(device, ceil_div(grid.tasks, warps), warps, grid, kernel);
}

// For scratch that grows with the map's side.
template <class Kernel>
void launch_lines(const Device& device, int64_t maps, int tasks_per_map, int scratch_size, const Kernel& kernel) {
  constexpr int64_t kSpillWarps = 2048;
  if (scratch_size * sizeof(Real) <= kSharedBytes) return launch(device, maps, tasks_per_map, scratch_size, kernel);
  Workspace work(device);
  const int64_t blocks = min(maps * tasks_per_map, kSpillWarps);
  const Grid grid{maps * tasks_per_map, tasks_per_map, scratch_size, work.take<Real>(blocks * scratch_size)};
  launch_blocks<false, true>(device, blocks, 1, grid, kernel);
}

template <class Kernel>
void launch_teams(const Device& device, int64_t maps, int tasks_per_map, int scratch_size, const Kernel& kernel) {
  Grid grid{maps * tasks_per_map, tasks_per_map, scratch_size, nullptr};
  launch_blocks<true, false>(device, grid.tasks, kTeam, grid, kernel);
}

}  // namespace GEOSKEL_KERNELS
