// Bad values that only a kernel can see. The CPU raises. CUDA cannot without waiting for the host, so it prints the
// cause and makes the map's result NaN.
#pragma once

#include "primitives/spans.cuh"

namespace GEOSKEL_KERNELS {

enum Fault {
  kNaNInput = 1,  // no error: gradient scalers expect to see NaN
  kNotProbability = 2,
  kNegativeTarget = 4,
  kUnknownClass = 8,
  kBadSpacing = 16,
  kBadPoint = 32,
  kSoftTarget = 64,
  kVoidTarget = 128,
  kFractionalClass = 256,
};

__host__ __device__ inline const char* describe(int faults) {
  if (faults & kBadSpacing) return "spacing must lie between 1e-9 and 1e9, and differ by at most 1e6 between axes";
  if (faults & kBadPoint) return "target has a point that is not finite, or lies beyond 2^24 pixels";
  if (faults & kNegativeTarget) return "target has a negative or NaN value; to skip such pixels, pass ignore_index";
  if (faults & kSoftTarget)
    return "target has values strictly between 0 and 1; pass target > 0 for a faint or resized mask, or target > 0.5 "
           "for a soft label";
  if (faults & kVoidTarget)
    return "target holds both 1 and 255; pass ignore_index=255 if 255 is void, or target > 0 if both are on";
  if (faults & kFractionalClass)
    return "target is a class map, but has a fraction; resize class maps with mode='nearest'";
  if (faults & kUnknownClass)
    return "target has a class index outside [0, channels); to skip such pixels, pass ignore_index";
  return "input has values outside [0, 1]; if they are logits, pass activation='sigmoid' or "
         "activation='softmax'";
}

__device__ inline void flag(int* faults, Fault fault) {
  once([&] {
    bool is_new = !(atomic_or(faults, fault) & fault);
    if (kIsGpu && is_new && fault != kNaNInput) printf("geoskel_ops: %s\n", describe(fault));
  });
}

inline void raise_faults(const int* faults, const Layout& layout) {
  for (int64_t map = 0; !kIsGpu && map < layout.maps(); ++map)
    if (faults[map] & ~kNaNInput)
      throw std::invalid_argument(std::string(describe(faults[map])) + " (sample " +
                                  std::to_string(layout.sample(map)) + ", channel " +
                                  std::to_string(layout.channel(map)) + ")");
}

}  // namespace GEOSKEL_KERNELS
