#include "bindings/runtime.h"

namespace geoskel {
namespace {

constexpr int64_t kLeastThreadedWork = 16384;

AtenTensorHandle allocate(const Device& device, const Sizes& sizes, int32_t dtype) {
  Sizes strides(sizes.size(), 1);
  for (size_t i = sizes.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * std::max<int64_t>(sizes[i - 1], 1);
  AtenTensorHandle handle;
  STD_TORCH_CHECK(aoti_torch_empty_strided(sizes.size(), sizes.data(), strides.data(), dtype, device.type, device.index,
                                           &handle) == AOTI_TORCH_SUCCESS,
                  "geoskel_ops ran out of memory");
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

void on_each_thread(const Device& device, void (*body)(int64_t, int64_t, void*), void* context) {
  TORCH_ERROR_CODE_CHECK(torch_parallel_for(0, device.threads, 1, body, context));
}

void* Workspace::take_bytes(int64_t bytes) {
  if (bytes == 0) return nullptr;
  AtenTensorHandle tensor = allocate(device, {bytes}, aoti_torch_dtype_uint8());
  tensors_.push_back(tensor);
  void* data;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_data_ptr(tensor, &data));
  return data;
}

// On CUDA the kernels may still be running, but torch reuses the memory only for later work on the same
// stream.
Workspace::~Workspace() {
  for (void* tensor : tensors_) aoti_torch_delete_tensor_object(static_cast<AtenTensorHandle>(tensor));
}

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

Tensor Session::create(const Sizes& sizes, ScalarType dtype) const {
  return Tensor(allocate(device, sizes, torch::stable::detail::to<int32_t>(torch::stable::detail::from(dtype))));
}

}  // namespace geoskel
