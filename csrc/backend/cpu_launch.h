// Runs a kernel's tasks on torch's CPU threads.
#pragma once

#include <atomic>

#include "backend/cpu_lanes.h"

namespace GEOSKEL_KERNELS {

constexpr int kTeam = 1;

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

  __attribute__((flatten, noinline)) static void drain(int64_t thread, int64_t, void* context) {
    // Local copies, which no store can alias.
    const TaskQueue queue = *static_cast<TaskQueue*>(context);
    const Kernel kernel = queue.kernel;
    Real* scratch = queue.scratch + thread * queue.scratch_stride;
    [[maybe_unused]] FlushSubnormals flush;
    for (int turn = 0; turn < queue.threads; ++turn) {
      Share& share = queue.shares[(thread + turn) % queue.threads];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t first = share.next.fetch_add(queue.chunk, std::memory_order_relaxed);
        Task task{first / queue.tasks_per_map, int(first % queue.tasks_per_map), first, scratch, 0};
        for (const int64_t end = min(first + queue.chunk, share.end); task.flat < end; ++task.flat) {
          kernel(task);
          if (++task.index == queue.tasks_per_map) task.index = 0, ++task.map;
        }
      }
    }
  }
};

template <class Kernel>
void launch(const Device& device, int64_t maps, int tasks_per_map, int scratch_size, const Kernel& kernel) {
  constexpr int kChunksPerThread = 16;
  const int64_t tasks = maps * tasks_per_map;
  const int threads = tasks > 1 ? device.threads : 1, stride = ceil_div(scratch_size, 32) * 32;  // whole cache lines
  std::vector<Share> shares(threads);
  for (int i = 0; i < threads; ++i) {
    shares[i].next.store(tasks * i / threads, std::memory_order_relaxed);
    shares[i].end = tasks * (i + 1) / threads;
  }
  Workspace work(device);
  Real* scratch = work.take<Real>(int64_t(stride) * threads);
  TaskQueue<Kernel> queue{kernel,        tasks_per_map, threads, ceil_div(tasks, threads * kChunksPerThread),
                          shares.data(), scratch,       stride};
  if (threads > 1)
    on_each_thread(device, queue.drain, &queue);
  else
    queue.drain(0, 1, &queue);
}

// These two differ from `launch` on CUDA alone.
template <class Kernel>
void launch_lines(const Device& device, int64_t maps, int tasks_per_map, int scratch_size, const Kernel& kernel) {
  launch(device, maps, tasks_per_map, scratch_size, kernel);
}

template <class Kernel>
void launch_teams(const Device& device, int64_t maps, int tasks_per_map, int scratch_size, const Kernel& kernel) {
  launch(device, maps, tasks_per_map, scratch_size, kernel);
}

}  // namespace GEOSKEL_KERNELS
