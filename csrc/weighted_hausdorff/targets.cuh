// What both kinds of second term start from: the targets as a list, each pixel's distance to them, and a survey of the
// prediction.
#pragma once

#include "geoskeleton/terms.cuh"
#include "primitives/boxes.cuh"
#include "primitives/survey.cuh"

namespace GEOSKEL_KERNELS {

// So few targets are simply tried at every pixel: by the first term, or by the soft minimum's direct sum.
constexpr int kMostTried = 8, kFewTargets = 32;

// A pixel that is no brighter may be part of the soft minimum's background.
constexpr Real kBrightestBackground = Real(0.75);

enum class SecondTerm { kNone, kQuotient, kBlend, kSoft };

struct Targets {
  SecondTerm second_term;
  Tiling tiling;
  BoxedLists boxed{};              // empty for pixels without a second term
  Real* distances = nullptr;       // null if the first term has no weight
  int least_measured = 1;          // the distances are unwritten in maps with fewer targets
  Survey peaks{};                  // under a plain minimum: the highest confidence
  Survey dim_mass{}, dim_count{};  // under a soft one, in tiles alone: the sum of p, and the pixels, that are dim
};

// What a plain minimum's cost depends on, to full precision, and rising with p.
__device__ inline Reals confidence(const Pixels& pixels, bool is_blend) {
  return pixels.counted ? (is_blend ? -pixels.rest : pixels.p) : reals(-kInfinity);
}

void add_hard_minimum(Loss& loss, const Batch& batch, const Targets& targets, const HausdorffOptions& options);

// Releases `passing`, which may hold the distances, once the first term is done.
void add_soft_minimum(Loss& loss, const Batch& batch, Targets targets, const HausdorffOptions& options,
                      Workspace& passing);

}  // namespace GEOSKEL_KERNELS
