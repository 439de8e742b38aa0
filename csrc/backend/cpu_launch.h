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

// Threads draw chunks of tasks as they finish. No result depends on which thread ran what.
template <class Kernel>
struct TaskQueue {
  const Kernel& kernel;
  int tasks_per_map;
  int64_t tasks, chunk;
  Real* scratch;
  int scratch_stride;
  alignas(64) std::atomic<int64_t> next{0};

  __attribute__((flatten, noinline)) static void drain(int64_t thread, int64_t, void* context) {
    auto& queue = *static_cast<TaskQueue*>(context);
    const Kernel kernel = queue.kernel;  // a local copy, which no store can alias
    const int per_map = queue.tasks_per_map;
    [[maybe_unused]] FlushSubnormals flush;
    for (int64_t first; (first = queue.next.fetch_add(queue.chunk)) < queue.tasks;) {
      Task task{first / per_map, int(first % per_map), first, queue.scratch + thread * queue.scratch_stride, 0};
      for (int64_t end = min(first + queue.chunk, queue.tasks); task.flat < end; ++task.flat) {
        kernel(task);
        if (++task.index == per_map) task.index = 0, ++task.map;
      }
    }
  }
};

template <class Kernel>
void launch(const Device& device, int64_t maps, int tasks_per_map, int scratch_size, const Kernel& kernel) {
  constexpr int kChunksPerThread = 16;
  int64_t tasks = maps * tasks_per_map;
  Workspace work(device);
  int stride = ceil_div(scratch_size, 32) * 32;  // whole cache lines
  TaskQueue<Kernel> queue{kernel,
                          tasks_per_map,
                          tasks,
                          ceil_div(tasks, device.threads * kChunksPerThread),
                          work.take<Real>(int64_t(stride) * device.threads),
                          stride};
  if (tasks > 1 && device.threads > 1)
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
