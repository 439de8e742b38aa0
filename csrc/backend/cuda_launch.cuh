// Runs kernels on torch's current CUDA stream. A block works on one map: a warp for each task, or all of them for a
// team's. Profiles show a launch as run<the names of its kernels>.
#pragma once

#include "backend/cuda_lanes.cuh"

extern __shared__ float4 geoskel_shared_memory[];

namespace GEOSKEL_KERNELS {

constexpr int kTeam = 8;
constexpr int kMailbox = kTeam * kLanes;
// What is left of the 48 KiB that every GPU grants a block unasked.
constexpr int kTeamScratch = 48 * 1024 / sizeof(Real) - kMailbox;

// A kernel may declare a kRegisters of its own. The more it takes, the fewer warps run at once.
template <class Kernel, class = void>
constexpr int kRegistersOf = 64;
template <class Kernel>
constexpr int kRegistersOf<Kernel, std::void_t<decltype(Kernel::kRegisters)>> = Kernel::kRegisters;
#if __CUDA_ARCH__ == 750
constexpr int kFewestRegisters = 64;  // Turing runs no more than 1,024 threads at once
#else
constexpr int kFewestRegisters = 48;
#endif
template <class... Kernels>
constexpr int kBlocksAtOnce =
    kIsFloat32 ? 65536 / (kTeam * kLanes) / std::max({kFewestRegisters, kRegistersOf<Kernels>...}) : 1;

// One kernel's part of each map's blocks.
struct Slice {
  int first_block, tasks;
  bool has_teams;
};

struct Grid {
  static constexpr int kMostKernels = 4;

  Slice slices[kMostKernels];
  int blocks, scratch_stride;
  int* arrivals;
  Real* spill;  // scratch that is too large for shared memory
};

template <class Kernel>
__device__ inline void run_task(const Kernel& kernel, Slice slice, int block, Task task) {
  block -= slice.first_block;
  task.index = slice.has_teams ? block : block * task.member.count + task.member.rank;
  if (block < 0 || task.index >= slice.tasks) return;
  task.flat = task.map * slice.tasks + task.index;
  if (!slice.has_teams) task.member = {};
  kernel(task);
}

template <class Kernel>
__device__ inline void run_finish(const Kernel& kernel, const Task& task) {
  if constexpr (kHasFinish<Kernel>) __syncthreads(), kernel.finish(task);
}

template <bool kSpills, class... Kernels>
__device__ inline void run_block(const Grid& grid, const Kernels&... kernels) {
  Real* shared = reinterpret_cast<Real*>(geoskel_shared_memory);
  const Member warp{int(threadIdx.x / kLanes), int(blockDim.x / kLanes)};
  const int stride = grid.scratch_stride, launched = gridDim.y * gridDim.z;
  int block = blockIdx.z * gridDim.y + blockIdx.y;
  Real* scratch =
      kSpills ? grid.spill + (int64_t(blockIdx.x) * launched + block) * warp.count * stride : shared + kMailbox;
  const Task whole{blockIdx.x, 0, blockIdx.x, warp, scratch + warp.rank * stride, stride, shared};
  do {
    int i = 0;
    (run_task(kernels, grid.slices[i++], block, whole), ...);
    if (kSpills) __syncthreads();  // the next task reuses the scratch
  } while (kSpills && (block += launched) < grid.blocks);

  if constexpr ((kHasFinish<Kernels> || ...)) {
    __syncthreads();
    if (warp.rank == 0) {
      const bool is_last = is_last_to_arrive(grid.arrivals + whole.map, launched);
      once([&] { *shared = is_last; });
    }
    __syncthreads();
    if (*shared != 0) (run_finish(kernels, whole), ...);
  }
}

template <class... Kernels>
struct Together : Kernels... {};

template <class... Kernels>
__global__ void __launch_bounds__(kTeam* kLanes, kBlocksAtOnce<Kernels...>)
    run(const __grid_constant__ Grid grid, const __grid_constant__ Together<Kernels...> kernels) {
  run_block<false, Kernels...>(grid, static_cast<const Kernels&>(kernels)...);
}

template <class... Kernels>
__global__ void run_spilled(const __grid_constant__ Grid grid, const __grid_constant__ Together<Kernels...> kernels) {
  run_block<true, Kernels...>(grid, static_cast<const Kernels&>(kernels)...);
}

template <bool kSpills, class... Kernels>
void launch_grid(const Queue& queue, const Kernels&... kernels) {
  constexpr int kSoloWarps = 4, kSpillWarps = 2048, kLongestAxis = 65535;
  constexpr bool kFinishes = (kHasFinish<Kernels> || ...);
  static_assert(sizeof...(Kernels) <= Grid::kMostKernels);
  const Tasks all[] = {kernels.tasks()...};
  Grid grid{{}, 0, 0, queue.arrivals, nullptr};
  int team = 1, most_tasks = 1;
  for (const Tasks& tasks : all) {
    if (tasks.per_map == 0) continue;
    grid.scratch_stride = max(ceil_div(tasks.scratch, 4) * 4, grid.scratch_stride);
    team = max(tasks.team, team), most_tasks = max(tasks.per_map, most_tasks);
  }
  const int wanted = kFinishes ? kTeam : team > 1 ? team : min(most_tasks, kSoloWarps);
  const int warps = kSpills ? 1 : min(kTeamScratch / max(grid.scratch_stride, 1), wanted);
  for (size_t i = 0; i < sizeof...(Kernels); ++i) {
    grid.slices[i] = {grid.blocks, all[i].per_map, all[i].team > 1};
    grid.blocks += ceil_div(all[i].per_map, all[i].team > 1 ? 1 : warps);
  }
  if (queue.maps == 0 || (grid.blocks == 0 && !kFinishes)) return;

  Workspace work(queue.device);
  const int blocks = max(kSpills ? min(int(kSpillWarps / queue.maps), grid.blocks) : grid.blocks, 1);
  if (kSpills) grid.spill = work.take<Real>(queue.maps * blocks * grid.scratch_stride);
  const int layers = ceil_div(blocks, kLongestAxis);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(unsigned(queue.maps), ceil_div(blocks, layers), layers);
  config.blockDim = dim3(warps * kLanes);
  config.dynamicSmemBytes = (kMailbox + (kSpills ? 0 : warps * grid.scratch_stride)) * sizeof(Real);
  config.stream = static_cast<cudaStream_t>(queue.device.stream);
  void (*entry)(Grid, Together<Kernels...>);
  if constexpr (kSpills)
    entry = run_spilled<Kernels...>;
  else
    entry = run<Kernels...>;
  if (const cudaError_t error = cudaLaunchKernelEx(&config, entry, grid, Together<Kernels...>{kernels...});
      error != cudaSuccess)
    throw std::runtime_error(std::string("geoskel_ops could not launch a CUDA kernel: ") + cudaGetErrorString(error) +
                             ". `geoskel info` shows what the kernels were built for.");
}

template <class... Kernels>
void launch(const Queue& queue, const Kernels&... kernels) {
  launch_grid<false>(queue, kernels...);
}

template <class... Kernels>
void launch_lines(const Queue& queue, const Kernels&... kernels) {
  const bool fits = std::max({kernels.tasks().scratch...}) <= kTeamScratch;
  fits ? launch_grid<false>(queue, kernels...) : launch_grid<true>(queue, kernels...);
}

}  // namespace GEOSKEL_KERNELS
