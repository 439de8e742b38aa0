// GeoSkeletonNet's loss: three terms on one distance transform.
#include "geoskeleton/terms.cuh"

template <>
void geoskel::Kernels<geoskel::Real>::geoskeleton_loss(const LossCall& call, double whd, double ppl, double gwc,
                                                       double alpha, double soft_min, double eps, int64_t patch_size,
                                                       double threshold, double gamma) {
  compute_loss(call, [&](Loss& loss) {
    const bool shares = whd != 0 && gwc != 0 && gamma != 0;
    Real* distances = loss.work.take<Real>(shares ? call.layout.maps() * call.layout.shape.pixels() : 0);
    if (whd != 0) add_weighted_hausdorff(loss, {whd, whd, alpha, soft_min, eps}, distances);
    // Some term must check the input and write the gradient, even if all weights are zero.
    if (gwc != 0 || whd + ppl == 0) add_geometric_cross_entropy(loss, Real(gwc), gwc != 0 ? gamma : 0, distances);
    if (ppl != 0) add_patch_point(loss, Real(ppl), patch_size, Real(threshold));
  });
}
