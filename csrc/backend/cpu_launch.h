// Runs a kernel's tasks on torch's CPU threads.
#pragma once

#include "backend/cpu_lanes.h"

namespace GEOSKEL_KERNELS {

constexpr int kTeam = 1;
constexpr int kTeamScratch = 1 << 30;

// Subnormal results cost some processors a hundred cycles each, and CUDA flushes them too.
struct FlushSubnormals {
#ifdef __SSE2__
  unsigned saved = _mm_getcsr();
  FlushSubnormals() { _mm_setcsr(saved | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved); }
#endif
};

// Each thread starts on a share of its own, the same in every launch, so that what one kernel wrote is still in that
// core's cache for the next. Then it helps with the others' shares. No result depends on which thread ran what.
struct alignas(64) Share {
  std::atomic<int64_t> next;
  int64_t end;
};

template <class Kernel>
struct TaskQueue {
  const Kernel& kernel;
  int tasks_per_map, threads;
  int64_t chunk;
  Share* shares;
  Real* scratch;
  int scratch_stride;

  GEOSKEL_OUT_OF_LINE static void drain(int64_t thread, int64_t, void* context) {
    // Local copies, which no store can alias.
    const TaskQueue queue = *static_cast<TaskQueue*>(context);
    const Kernel kernel = queue.kernel;
    Real* scratch = queue.scratch + thread * queue.scratch_stride;
    [[maybe_unused]] FlushSubnormals flush;
    for (int turn = 0; turn < queue.threads; ++turn) {
      Share& share = queue.shares[(thread + turn) % queue.threads];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t first = share.next.fetch_add(queue.chunk, std::memory_order_relaxed);
        Task task{first / queue.tasks_per_map, int(first % queue.tasks_per_map), first, {}, scratch, 0, nullptr};
        for (const int64_t end = min(first + queue.chunk, share.end); task.flat < end; ++task.flat) {
          kernel(task);
          if (++task.index == queue.tasks_per_map) task.index = 0, ++task.map;
        }
      }
    }
  }
};

template <class Kernel>
void run_tasks(const Queue& on, const Kernel& kernel) {
  constexpr int kChunksPerThread = 16;
  const Tasks given = kernel.tasks();
  const int64_t tasks = on.maps * given.per_map;
  if (tasks == 0) return;
  const int threads = int(min(tasks, int64_t(on.device.threads)));
  const int stride = ceil_div(given.scratch, 32) * 32;  // whole cache lines
  std::vector<Share> shares(threads);
  for (int i = 0; i < threads; ++i) {
    shares[i].next.store(tasks * i / threads, std::memory_order_relaxed);
    shares[i].end = tasks * (i + 1) / threads;
  }
  Workspace work(on.device);
  Real* scratch = work.take<Real>(int64_t(stride) * threads);
  TaskQueue<Kernel> queue{kernel,        given.per_map, threads, ceil_div(tasks, threads * kChunksPerThread),
                          shares.data(), scratch,       stride};
  if (threads > 1)
    on_threads(threads, queue.drain, &queue);
  else
    queue.drain(0, 1, &queue);
}

// Too slight to be worth waking other threads.
template <class Kernel>
GEOSKEL_OUT_OF_LINE void run_finish(int64_t maps, const Kernel& kernel) {
  if constexpr (kHasFinish<Kernel>)
    for (int64_t map = 0; map < maps; ++map) kernel.finish(Task{map, 0, map, {}, nullptr, 0, nullptr});
}

// The CPU runs the kernels of a launch in order, and CUDA side by side. Both run each `finish` in order, afterwards.
template <class... Kernels>
void launch(const Queue& queue, const Kernels&... kernels) {
  (run_tasks(queue, kernels), ...);
  (run_finish(queue.maps, kernels), ...);
}

// For scratch that grows with the map's side, which on CUDA may not fit in shared memory.
template <class... Kernels>
void launch_lines(const Queue& queue, const Kernels&... kernels) {
  launch(queue, kernels...);
}

}  // namespace GEOSKEL_KERNELS
