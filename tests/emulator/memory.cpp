// Checks each access of a kernel: that it lies in a live tensor or the block's shared memory, that what it reads has
// been written, and that a barrier separates it from any other thread's conflicting access.
//
// The kernels are compiled with -fsanitize=thread, which reports accesses to the __tsan functions defined here. The
// linker's --wrap shows which tensors are alive.
#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include <algorithm>
#include <cstdlib>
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

bool is_same_warp(const Moment& then) { return then.block == now.block && then.thread / 32 == now.thread / 32; }

bool is_ordered(const Moment& then) {
  if (then.launch != now.launch || (then.is_atomic && now.is_atomic)) return true;
  if (then.block == now.block && (then.thread == now.thread || then.block_barriers != now.block_barriers)) return true;
  return is_same_warp(then) && then.warp_barriers != now.warp_barriers;
}

void check(const void* pointer, size_t bytes, bool reads, bool writes) {
  if (!is_in_kernel || is_on_own_stack(pointer)) return;
  const uintptr_t address = uintptr_t(pointer);
  const Region* region = shared.holds(address, bytes) ? &shared : nullptr;
  for (auto tensor = tensors.rbegin(); !region && tensor != tensors.rend(); ++tensor)
    if (tensor->holds(address, bytes)) region = &*tensor;
  if (!region) {
    const bool is_constant = pointer >= __ehdr_start && pointer < __bss_start;
    const bool is_index = pointer == &threadIdx || pointer == &blockIdx || pointer == &blockDim || pointer == &gridDim;
    if (!writes && (is_constant || is_index || arguments.holds(address, bytes))) return;
    fail("an access out of bounds");
  }

  if (bytes <= 8 && (bytes & (bytes - 1)) == 0 && address % std::min<size_t>(bytes, 4)) fail("a misaligned access");
  History* histories = region->histories + (address - region->begin);
  if (reads && region->starts_unwritten && !histories->write.launch) fail("a read of memory that was never written");
  for (size_t byte = 0; byte < bytes; byte += 4) {
    History& history = histories[byte];
    if (!is_ordered(history.write) || (writes && !(is_ordered(history.read) && is_ordered(history.earlier_read))))
      fail("a race between threads");
    if (!writes) {
      if (!is_same_warp(history.read) || is_ordered(history.earlier_read)) history.earlier_read = history.read;
      history.read = now;
    }
  }
  for (size_t byte = 0; writes && byte < bytes; ++byte) histories[byte].write = now;
}

template <class T>
T apply(Atomic operation, T* at, T value) {
  now.is_atomic = true;
  check(at, sizeof(T), /*reads=*/false, true);
  now.is_atomic = false;
  const T old = *at;
  *at = operation == Atomic::kAdd   ? old + value
        : operation == Atomic::kOr  ? old | value
        : operation == Atomic::kMax ? std::max(old, value)
                                    : value;
  return old;
}

}  // namespace

int atomic(Atomic operation, int* at, int value) { return apply(operation, at, value); }
unsigned long long atomic(Atomic operation, unsigned long long* at, unsigned long long value) {
  return apply(operation, at, value);
}

void start_block(size_t shared_bytes, const void* argument_data, size_t argument_bytes) {
  for (size_t byte = 0; byte < shared_bytes; byte += 4) shared_histories[byte] = {};
  shared = {uintptr_t(geoskel_shared_memory), shared_bytes, true, shared_histories, nullptr};
  arguments = {uintptr_t(argument_data), argument_bytes, false, nullptr, nullptr};
  now.is_atomic = false;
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
  if (is_unwritten && bytes) memset(*data, 0x7f, bytes);  // so that an output left unwritten fails its test
  tensors.push_back(
      {uintptr_t(*data), bytes, is_unwritten, static_cast<History*>(calloc(bytes, sizeof(History))), tensor});
  return error;
}

AOTITorchError __wrap_aoti_torch_delete_tensor_object(AtenTensorHandle tensor) {
  const auto kept = std::partition(tensors.begin(), tensors.end(), [&](const Region& r) { return r.tensor != tensor; });
  std::for_each(kept, tensors.end(), [](const Region& region) { free(region.histories); });
  tensors.erase(kept, tensors.end());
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
