// Every op, from the terms that it adds up. This one file is compiled by nvcc for CUDA and by the host compiler for
// each CPU instruction set, once in float32 and once in float64.
#include "kernels.h"

#include "boundary/boundary.cuh"
#include "core/backward.cuh"
#include "distance_transform/distance_transform.cuh"
#include "geometric_cross_entropy/geometric_cross_entropy.cuh"
#include "hausdorff_dt/hausdorff_dt.cuh"
#include "patch_point/patch_point.cuh"
#include "soft_cldice/soft_cldice.cuh"
#include "thin/thin.cuh"
#include "weighted_hausdorff/weighted_hausdorff.cuh"

namespace geoskel {

namespace kernels = GEOSKEL_KERNELS;
using kernels::Loss;
using kernels::Real;

template <>
void Kernels<Real>::weighted_hausdorff_loss(const LossCall& call, double first, double second, double alpha,
                                            double soft_min, double eps) {
  Loss loss(call);
  add_weighted_hausdorff(loss, {first, second, alpha, soft_min, eps});
  loss.finish();
}

template <>
void Kernels<Real>::geoskeleton_loss(const LossCall& call, double whd, double ppl, double gwc, double alpha,
                                     double soft_min, double eps, int64_t patch_size, double threshold, double gamma) {
  Loss loss(call);
  const Real* distances = gwc != 0 && gamma != 0 ? distances_to(loss.work, loss.labels()) : nullptr;
  // Some term must check the input and write the gradient, even if all weights are zero.
  if (gwc != 0 || whd + ppl == 0) add_geometric_cross_entropy(loss, Real(gwc), distances, gwc != 0 ? gamma : 0);
  if (ppl != 0) add_patch_point(loss, Real(ppl), patch_size, Real(threshold));
  if (whd != 0) add_weighted_hausdorff(loss, {whd, whd, alpha, soft_min, eps}, distances);
  loss.finish();
}

template <>
void Kernels<Real>::patch_point_loss(const LossCall& call, int64_t patch_size, double threshold) {
  Loss loss(call);
  add_patch_point(loss, 1, patch_size, Real(threshold));
  loss.finish();
}

template <>
void Kernels<Real>::geometric_cross_entropy_loss(const LossCall& call, double gamma) {
  Loss loss(call);
  add_geometric_cross_entropy(loss, 1, gamma != 0 ? distances_to(loss.work, loss.labels()) : nullptr, gamma);
  loss.finish();
}

template <>
void Kernels<Real>::boundary_loss(const LossCall& call) {
  Loss loss(call);
  add_boundary(loss);
  loss.finish();
}

template <>
void Kernels<Real>::hausdorff_dt_loss(const LossCall& call, double alpha) {
  Loss loss(call);
  add_hausdorff_dt(loss, alpha);
  loss.finish();
}

template <>
void Kernels<Real>::soft_cldice_loss(const LossCall& call, int64_t iterations, double smooth_nr, double smooth_dr,
                                     double smooth) {
  Loss loss(call);
  add_soft_cldice(loss, int(iterations), {Real(smooth_nr), Real(smooth_dr), Real(smooth)});
  loss.finish();
}

template <>
void Kernels<Real>::loss_backward(const BackwardCall& call) {
  kernels::loss_backward(call);
}

template <>
void Kernels<Real>::distance_transform(const MaskCall& call, const Spacing& spacing, bool is_signed, Real* distances,
                                       int64_t* indices) {
  Workspace work(call.device);
  const kernels::Labels labels = kernels::read_mask(work, call, spacing);
  kernels::raise_faults(labels.faults, call.layout);
  kernels::distance_transform(call.device, labels, is_signed, distances, indices);
}

#ifndef GEOSKEL_FLOAT64
template <>
void Kernels<Real>::thin(const MaskCall& call, uint8_t* thinned) {
  kernels::thin(call, thinned);
}
#endif

}  // namespace geoskel
