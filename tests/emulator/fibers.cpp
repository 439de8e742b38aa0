// Runs one block at a time. Each warp goes on alone until it meets a block barrier, and each of its threads until the
// warp must meet: the most skewed order that CUDA allows.
#undef _FORTIFY_SOURCE  // it takes a jump between stacks for an attack

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <string>

#include "state.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

Moment now;
bool is_in_kernel, is_dry;
int64_t global_stores;

namespace {

constexpr int kWarp = 32, kMostThreads = 256;
constexpr size_t kStackBytes = 128 * 1024;

struct Fiber {
  jmp_buf resume;
  bool is_started;
  Wait wait;
  uint64_t offered, published;
  alignas(64) char stack[kStackBytes];
};

Fiber fibers[kMostThreads];
jmp_buf scheduler;
void (*thread_body)(const void*);
const void* thread_arguments;
uint32_t warp_votes;
std::string error, log;
bool is_logging;

void run_threads_forever() {
  for (;;) {
    thread_body(thread_arguments);
    wait(Wait::kExit);
  }
}

// ucontext only makes the stacks: its switches cost a system call each.
__attribute__((noinline)) void resume(int thread) {
  Fiber& fiber = fibers[thread];
  threadIdx.x = now.thread = thread;
  is_in_kernel = true;
  if (!_setjmp(scheduler)) {
    if (fiber.is_started) _longjmp(fiber.resume, 1);
    fiber.is_started = true;
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {fiber.stack, 0, kStackBytes};
    makecontext(&start, run_threads_forever, 0);
    setcontext(&start);
  }
  is_in_kernel = false;
}

// Returns what the warp stopped for.
Wait run_warp(int warp) {
  Fiber* lanes = fibers + warp * kWarp;
  for (;;) {
    for (int lane = 0; lane < kWarp && error.empty(); ++lane) resume(warp * kWarp + lane);
    const Wait wait = lanes[0].wait;
    warp_votes = 0;
    for (int lane = 0; lane < kWarp && error.empty(); ++lane) {
      if (lanes[lane].wait != wait) error = "the threads of a warp diverged at a barrier, shuffle or ballot";
      lanes[lane].published = lanes[lane].offered;
      warp_votes |= uint32_t(lanes[lane].offered & 1) << lane;
    }
    if (!error.empty()) return Wait::kExit;
    if (wait == Wait::kBlockBarrier || wait == Wait::kExit) return wait;
    if (wait == Wait::kWarpBarrier) ++now.warp_barriers;
  }
}

void run_block() {
  for (Wait wait = Wait::kNone; wait != Wait::kExit && error.empty(); ++now.block_barriers) {
    wait = run_warp(0);
    for (unsigned warp = 1; warp < blockDim.x / kWarp && error.empty(); ++warp)
      if (run_warp(warp) != wait && error.empty()) error = "some warps of a block left while others met at a barrier";
  }
}

}  // namespace

void wait(Wait wait, uint64_t offered) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.wait = wait, fiber.offered = offered;
  if (!_setjmp(fiber.resume)) _longjmp(scheduler, 1);
}

uint64_t offered_by(int lane) {
  if (lane < 0 || lane >= kWarp) fail("a shuffle from outside the warp");
  return fibers[threadIdx.x / kWarp * kWarp + lane].published;
}

uint32_t votes() { return warp_votes; }

void fail(const char* problem) {
  error = problem + (" in block " + std::to_string(now.block) + ", thread " + std::to_string(threadIdx.x));
  _longjmp(scheduler, 1);
}

bool is_on_own_stack(const void* address) {
  return uintptr_t(address) - uintptr_t(fibers[threadIdx.x].stack) < kStackBytes;
}

cudaError_t run_grid(const char* name, const cudaLaunchConfig_t& config, void (*thread)(const void*),
                     const void* arguments, size_t size) {
  error.clear();
  gridDim = config.gridDim, blockDim = config.blockDim;
  if (gridDim.x == 0 || gridDim.y - 1 >= 65535 || gridDim.z - 1 >= 65535 || blockDim.x == 0 || blockDim.x % kWarp ||
      blockDim.x > kMostThreads || config.dynamicSmemBytes > kSharedBytes)
    error = "invalid launch configuration";
  thread_body = thread, thread_arguments = arguments;
  ++now.launch;
  global_stores = 0;
  for (now.block = 0; now.block < gridDim.x * gridDim.y * gridDim.z && error.empty() && !is_dry; ++now.block) {
    blockIdx = {now.block % gridDim.x, now.block / gridDim.x % gridDim.y, now.block / gridDim.x / gridDim.y};
    start_block(config.dynamicSmemBytes, arguments, size);
    run_block();
  }
  if (is_logging) log += std::to_string(global_stores) + " " + name + "\n";
  if (error.empty()) return cudaSuccess;
  for (Fiber& fiber : fibers) fiber.is_started = false;
  return cudaErrorLaunchFailure;
}

extern "C" __attribute__((visibility("default"))) void emulator_start_log(bool runs_kernels) {
  log.clear(), is_logging = true, is_dry = !runs_kernels;
}

// A line for each launch: how often it stored to global memory, and its kernels' types.
extern "C" __attribute__((visibility("default"))) const char* emulator_end_log() {
  is_logging = is_dry = false;
  return log.c_str();
}

}  // namespace emulator

const char* cudaGetErrorString(cudaError_t) { return emulator::error.c_str(); }
