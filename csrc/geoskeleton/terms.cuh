// The losses that are also terms of GeoSkeletonNet's. Each is defined in its own folder.
#pragma once

#include "core/loss.cuh"

namespace GEOSKEL_KERNELS {

struct HausdorffOptions {
  double first, second;  // the terms' weights
  double alpha;
  double soft_min;  // 0 for GeoSkeletonNet's cost
  double eps;
};

// Must be the first term. If `distances` is given, it gets those to the target's pixels.
void add_weighted_hausdorff(Loss& loss, HausdorffOptions options, Real* distances = nullptr);

// `distances` are those to the target, if the caller has them already.
void add_geometric_cross_entropy(Loss& loss, Real weight, double gamma, const Real* distances = nullptr);

void add_patch_point(Loss& loss, Real weight, int64_t patch_size, Real threshold);

}  // namespace GEOSKEL_KERNELS
