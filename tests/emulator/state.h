// What the scheduler and the memory checker tell each other.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda_runtime.h"

namespace emulator {

constexpr size_t kSharedBytes = 48 * 1024;

// Who made an access, and how many barriers they had passed.
struct Moment {
  uint32_t launch, block, block_barriers, warp_barriers;
  uint16_t thread;
  bool is_atomic;
};

extern Moment now;
extern bool is_in_kernel;
extern bool is_dry;            // launches are logged, and not run
extern int64_t global_stores;  // of this launch

// Ends the launch with this error.
[[noreturn]] void fail(const char* problem);

bool is_on_own_stack(const void* address);
void start_block(size_t shared_bytes, const void* arguments, size_t argument_bytes);

}  // namespace emulator
