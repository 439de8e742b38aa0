// Tensors, memory, threads and streams, through LibTorch's stable ABI.
#pragma once

#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <optional>

#include "kernels.h"

namespace geoskel {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using Sizes = std::vector<int64_t>;

// A dtype as the aoti_torch_dtype functions give it.
int32_t dtype_code(const Tensor& tensor);

// One op's stay on a tensor's device.
class Session {
 public:
  // `work` is the rough number of elements: small calls do not wake other threads.
  Session(const Tensor& tensor, int64_t work);

  // A contiguous view, or a copy that lasts as long as the session.
  Array read(const Tensor& tensor);
  Array read(const std::optional<Tensor>& tensor) { return tensor ? read(*tensor) : Array{}; }

  Tensor create(const Sizes& sizes, int32_t dtype) const;

  Device device;

 private:
  std::optional<torch::stable::accelerator::DeviceGuard> guard_;
  std::vector<Tensor> copies_;
};

}  // namespace geoskel
