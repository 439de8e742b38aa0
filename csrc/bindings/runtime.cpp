#include "bindings/runtime.h"

#include <sys/mman.h>

#include <utility>

#include "bindings/block_cache.h"

#ifdef USE_CUDA
// From the CUDA runtime, which nvcc links in. Only nvcc knows where its header is.
extern "C" int cudaMemGetInfo(size_t* free, size_t* total);
extern "C" const char* cudaGetErrorString(int error);
#endif

namespace geoskel {
namespace {

constexpr int64_t kLeastThreadedWork = 32768;  // as for torch's own ops

#ifdef USE_CUDA
constexpr bool kIsCuda = true;
#else
constexpr bool kIsCuda = false;
#endif

// The tests' emulator must see each buffer come and go.
#ifdef GEOSKEL_SEPARATE_BUFFERS
constexpr bool kPoolsBuffers = false;
#else
constexpr bool kPoolsBuffers = true;
#endif

constexpr bool kCachesBlocks = kPoolsBuffers && !kIsCuda;  // on CUDA, torch's allocator does
constexpr int64_t kSlabBytes = 64 << 10, kAlignment = 256;

// As NumPy does for its large arrays: one fault then maps 2 MiB.
void ask_for_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE) && !defined(USE_CUDA)
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t first = (uintptr_t(data) + kHugePage - 1) & -kHugePage, end = (uintptr_t(data) + bytes) & -kHugePage;
  if (bytes >= int64_t(4 * kHugePage)) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

// The stable ABI drops torch's own message.
std::string why_allocation_failed() {
#ifdef USE_CUDA
  // After a kernel's fault, every call fails with it.
  constexpr int kOutOfMemory = 2;
  size_t free, total;
  if (const int error = cudaMemGetInfo(&free, &total); error && error != kOutOfMemory)
    return std::string("CUDA error: ") + cudaGetErrorString(error) +
           ". It came from earlier work; CUDA_LAUNCH_BLOCKING=1 shows which.";
#endif
  // It begins in torch's words, which tools that search for a batch size look for.
  return std::string(kIsCuda ? "CUDA" : "CPU") + " out of memory. geoskel_ops needs more; try fewer or smaller maps.";
}

AtenTensorHandle allocate(const Device& device, const Sizes& sizes, int32_t dtype) {
  Sizes strides(sizes.size(), 1);
  for (size_t i = sizes.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * std::max<int64_t>(sizes[i - 1], 1);
  AtenTensorHandle handle;
  if (aoti_torch_empty_strided(sizes.size(), sizes.data(), strides.data(), dtype, device.type, device.index, &handle))
    throw std::runtime_error(why_allocation_failed());
  return handle;
}

Dtype dtype_of(const Tensor& tensor) {
  switch (tensor.scalar_type()) {
    case ScalarType::Bool:
    case ScalarType::Byte: return Dtype::kUInt8;
    case ScalarType::Char: return Dtype::kInt8;
    case ScalarType::Short: return Dtype::kInt16;
    case ScalarType::Int: return Dtype::kInt32;
    case ScalarType::Long: return Dtype::kInt64;
    case ScalarType::Half: return Dtype::kFloat16;
    case ScalarType::BFloat16: return Dtype::kBFloat16;
    case ScalarType::Float: return Dtype::kFloat32;
    case ScalarType::Double: return Dtype::kFloat64;
    default: throw std::invalid_argument("geoskel_ops' kernels do not read this dtype");
  }
}

}  // namespace

void on_threads(int threads, void (*body)(int64_t, int64_t, void*), void* context) {
  TORCH_ERROR_CODE_CHECK(torch_parallel_for(0, threads, 1, body, context));
}

// Small buffers share a slab: a call takes dozens, and each allocation costs microseconds.
void* Workspace::take_bytes(int64_t bytes) {
  if (bytes == 0) return nullptr;
  if (!kPoolsBuffers || bytes > kSlabBytes / 4) return take_block(bytes);
  if (bytes > slab_end_ - slab_next_) {
    slab_next_ = static_cast<char*>(take_block(kSlabBytes));
    slab_end_ = slab_next_ + kSlabBytes;
  }
  return std::exchange(slab_next_, slab_next_ + (bytes + kAlignment - 1) / kAlignment * kAlignment);
}

void* Workspace::take_block(int64_t bytes) {
  if (const auto cached = kCachesBlocks ? BlockCache::of_this_thread().take(bytes) : std::nullopt)
    return blocks_.emplace_back(*cached).data;
  AtenTensorHandle tensor = allocate(device, {bytes}, aoti_torch_dtype_uint8());
  Block& block = blocks_.emplace_back(Block{tensor, nullptr, bytes});
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_data_ptr(tensor, &block.data));
  ask_for_huge_pages(block.data, bytes);
  return block.data;
}

void Workspace::release() {
  for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block)
    kCachesBlocks ? BlockCache::of_this_thread().keep(*block) : BlockCache::release(*block);
  blocks_.clear();
  slab_next_ = slab_end_ = nullptr;
}

extern "C" __attribute__((visibility("default"))) void geoskel_empty_cache() { BlockCache::of_this_thread().clear(); }

Session::Session(const Tensor& tensor, int64_t work) : device{0, tensor.get_device_index(), nullptr, 1} {
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_type(tensor.get(), &device.type));
  if (work >= kLeastThreadedWork) device.threads = int(torch::stable::get_num_threads());
#ifdef USE_CUDA
  guard_.emplace(device.index);
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(device.index, &device.stream));
#endif
}

Array Session::read(const Tensor& tensor) {
  STD_TORCH_CHECK(tensor.get_device_index() == device.index, "geoskel_ops was given tensors on different devices");
  const Tensor& dense = tensor.is_contiguous() ? tensor : copies_.emplace_back(torch::stable::contiguous(tensor));
  return {dense.data_ptr(), dtype_of(tensor), int(tensor.element_size())};
}

Tensor Session::create(const Sizes& sizes, int32_t dtype) const {
  const Tensor tensor(allocate(device, sizes, dtype));
  ask_for_huge_pages(tensor.data_ptr(), tensor.numel() * tensor.element_size());
  return tensor;
}

int32_t dtype_code(const Tensor& tensor) {
  int32_t code;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_dtype(tensor.get(), &code));
  return code;
}

}  // namespace geoskel
