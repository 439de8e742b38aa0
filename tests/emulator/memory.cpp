// Checks each access of a kernel: that it lies in a live tensor or the block's shared memory, that what it reads has
// been written, and that a barrier separates it from any other thread's conflicting access.
//
// The kernels are compiled with -fsanitize=thread, which reports accesses to the __tsan functions defined here. The
// linker's --wrap shows which tensors are alive.
#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <vector>

#include "state.h"

float4 geoskel_shared_memory[emulator::kSharedBytes / sizeof(float4)];
extern "C" char __ehdr_start[], __bss_start[];  // this library's constants lie between

namespace emulator {
namespace {

struct History {
  Moment write, read, earlier_read;  // the last is by another warp than `read`, if any has read
};

struct Region {
  uintptr_t begin;
  size_t size;
  bool starts_unwritten;
  History* histories;  // one for each byte; wider accesses check every fourth
  AtenTensorHandle tensor;

  bool holds(uintptr_t address, size_t bytes) const {
    return address - begin < size && address - begin + bytes <= size;
  }
};

std::vector<Region> tensors;
std::set<AtenTensorHandle> unwritten_tensors;
History shared_histories[kSharedBytes];
Region shared, arguments;

// A thread that fences and then adds to a counter passes on what is ordered before it: to a thread that later adds to
// the same counter, and then fences. Each map gives, for each warp, the moment at which it did so.
using Releases = std::map<uint32_t, Moment>;
std::map<const void*, Releases> counters;
struct Acquired {
  Moment when;
  Releases releases;
};
std::vector<Acquired> acquired;  // by this block
Moment last_fence, last_addition;
const void* last_counter;

bool is_same_warp(const Moment& a, const Moment& b) { return a.block == b.block && a.thread / 32 == b.thread / 32; }
bool is_this_thread(const Moment& then) {
  return then.launch == now.launch && then.block == now.block && then.thread == now.thread;
}

// Within one block.
bool precedes(const Moment& a, const Moment& b) {
  if (a.thread == b.thread) return a.block_barriers <= b.block_barriers && a.warp_barriers <= b.warp_barriers;
  return a.block_barriers < b.block_barriers || (is_same_warp(a, b) && a.warp_barriers < b.warp_barriers);
}

bool is_ordered(const Moment& then) {
  if (then.launch != now.launch || (then.is_atomic && now.is_atomic)) return true;
  if (then.block == now.block && precedes(then, now)) return true;
  return std::any_of(acquired.begin(), acquired.end(), [&](const Acquired& each) {
    const auto release = each.releases.find(then.block * 32 + then.thread / 32);
    return release != each.releases.end() && precedes(then, release->second) && precedes(each.when, now);
  });
}

void release(Releases& to) {
  for (unsigned warp = 0; warp < blockDim.x / 32; ++warp)
    if (const uint32_t key = now.block * 32 + warp; warp == now.thread / 32u || !to.count(key)) to[key] = last_fence;
  for (const Acquired& each : acquired)
    if (precedes(each.when, now)) to.insert(each.releases.begin(), each.releases.end());
}

void check(const void* pointer, size_t bytes, bool reads, bool writes) {
  if (!is_in_kernel || is_on_own_stack(pointer)) return;
  const uintptr_t address = uintptr_t(pointer);
  const Region* region = shared.holds(address, bytes) ? &shared : nullptr;
  for (auto tensor = tensors.rbegin(); !region && tensor != tensors.rend(); ++tensor)
    if (tensor->holds(address, bytes)) region = &*tensor;
  if (!region) {
    const bool is_constant = pointer >= __ehdr_start && pointer < __bss_start;
    const auto is_in = [&](const dim3& index) { return address - uintptr_t(&index) < sizeof index; };
    const bool is_index = is_in(threadIdx) || is_in(blockIdx) || is_in(blockDim) || is_in(gridDim);
    if (!writes && (is_constant || is_index || arguments.holds(address, bytes))) return;
    fail("an access out of bounds");
  }

  if (bytes <= 8 && (bytes & (bytes - 1)) == 0 && address % std::min<size_t>(bytes, 4)) fail("a misaligned access");
  global_stores += writes && region != &shared;
  History* histories = region->histories + (address - region->begin);
  if (reads && region->starts_unwritten && !histories->write.launch) fail("a read of memory that was never written");
  for (size_t byte = 0; byte < bytes; byte += 4) {
    History& history = histories[byte];
    if (!is_ordered(history.write) || (writes && !(is_ordered(history.read) && is_ordered(history.earlier_read))))
      fail("a race between threads");
    if (!writes) {
      if (!is_same_warp(history.read, now) || is_ordered(history.earlier_read)) history.earlier_read = history.read;
      history.read = now;
    }
  }
  for (size_t byte = 0; writes && byte < bytes; ++byte) histories[byte].write = now;
}

void watch(void* data, size_t bytes, bool is_unwritten, AtenTensorHandle tensor) {
  tensors.push_back(
      {uintptr_t(data), bytes, is_unwritten, static_cast<History*>(calloc(bytes, sizeof(History))), tensor});
}

void forget(AtenTensorHandle tensor) {
  const auto kept = std::partition(tensors.begin(), tensors.end(), [&](const Region& r) { return r.tensor != tensor; });
  std::for_each(kept, tensors.end(), [](const Region& region) { free(region.histories); });
  tensors.erase(kept, tensors.end());
}

template <class T>
T apply(Atomic operation, T* at, T value) {
  now.is_atomic = true;
  check(at, sizeof(T), /*reads=*/false, true);
  now.is_atomic = false;
  const T old = *at;
  *at = operation == Atomic::kAdd ? old + value : operation == Atomic::kOr ? old | value : value;
  if (operation == Atomic::kAdd) last_addition = now, last_counter = at;
  if (operation == Atomic::kAdd && is_this_thread(last_fence)) release(counters[at]);
  return old;
}

}  // namespace

void fence() {
  if (is_this_thread(last_addition)) acquired.push_back({now, counters[last_counter]});
  last_fence = now;
}

int atomic(Atomic operation, int* at, int value) { return apply(operation, at, value); }
unsigned long long atomic(Atomic operation, unsigned long long* at, unsigned long long value) {
  return apply(operation, at, value);
}

void start_block(size_t shared_bytes, const void* argument_data, size_t argument_bytes) {
  for (size_t byte = 0; byte < shared_bytes; byte += 4) shared_histories[byte] = {};
  shared = {uintptr_t(geoskel_shared_memory), shared_bytes, true, shared_histories, nullptr};
  arguments = {uintptr_t(argument_data), argument_bytes, false, nullptr, nullptr};
  now.is_atomic = false;
  acquired.clear();
  if (now.block == 0) counters.clear();
}

extern "C" {

decltype(aoti_torch_empty_strided) __real_aoti_torch_empty_strided;
decltype(aoti_torch_get_data_ptr) __real_aoti_torch_get_data_ptr;
decltype(aoti_torch_delete_tensor_object) __real_aoti_torch_delete_tensor_object;

AOTITorchError __wrap_aoti_torch_empty_strided(int64_t rank, const int64_t* sizes, const int64_t* strides,
                                               int32_t dtype, int32_t device_type, int32_t device_index,
                                               AtenTensorHandle* tensor) {
  AOTITorchError error =
      __real_aoti_torch_empty_strided(rank, sizes, strides, dtype, device_type, device_index, tensor);
  if (!error) unwritten_tensors.insert(*tensor);
  return error;
}

AOTITorchError __wrap_aoti_torch_get_data_ptr(AtenTensorHandle tensor, void** data) {
  int64_t elements;
  int32_t dtype;
  aoti_torch_get_numel(tensor, &elements), aoti_torch_get_dtype(tensor, &dtype);
  const size_t bytes = elements * aoti_torch_dtype_element_size(dtype);
  const bool is_unwritten = unwritten_tensors.erase(tensor);
  AOTITorchError error = __real_aoti_torch_get_data_ptr(tensor, data);
  if (is_dry) return error;
  if (is_unwritten && bytes) memset(*data, 0x7f, bytes);  // so that an output left unwritten fails its test
  watch(*data, bytes, is_unwritten, tensor);
  return error;
}

// For memory that is no tensor of the kernels'.
__attribute__((visibility("default"))) void emulator_watch(void* data, size_t bytes) {
  watch(data, bytes, false, nullptr);
}
__attribute__((visibility("default"))) void emulator_forget() { forget(nullptr); }

AOTITorchError __wrap_aoti_torch_delete_tensor_object(AtenTensorHandle tensor) {
  forget(tensor);
  unwritten_tensors.erase(tensor);
  return __real_aoti_torch_delete_tensor_object(tensor);
}

#define GEOSKEL_ACCESSES(prefix, bytes)                                          \
  void __tsan_##prefix##read##bytes(void* at) { check(at, bytes, true, false); } \
  void __tsan_##prefix##write##bytes(void* at) { check(at, bytes, false, true); }
GEOSKEL_ACCESSES(, 1)
GEOSKEL_ACCESSES(, 2)
GEOSKEL_ACCESSES(, 4)
GEOSKEL_ACCESSES(, 8)
GEOSKEL_ACCESSES(, 16)
GEOSKEL_ACCESSES(unaligned_, 2)
GEOSKEL_ACCESSES(unaligned_, 4)
GEOSKEL_ACCESSES(unaligned_, 8)
GEOSKEL_ACCESSES(unaligned_, 16)

void __tsan_read_range(void* at, size_t bytes) { check(at, bytes, true, false); }
void __tsan_write_range(void* at, size_t bytes) { check(at, bytes, false, true); }
char __tsan_atomic8_load(const char* at, int) { return *at; }  // the guard of a static
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void**, void*) {}

}  // extern "C"

}  // namespace emulator
