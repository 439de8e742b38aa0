// Softmax as a change of variables. Channel c's probability is the sigmoid of
//   z_c - log(sum of exp z_k over k != c),
// so after this step every loss sees ordinary logits, and log(1 - p) stays accurate.
#pragma once

#include "core/dtypes.cuh"

namespace GEOSKEL_KERNELS {

// The channels of some pixels. The leader is kept out of `trailing`, or subtracting it again would cancel.
struct Channels {
  // A task's pixels. A span is several passes over the channels, so a warp takes few.
  static constexpr int kStretch = kIsGpu ? 2 * kLanes : kRun;

  template <class Body>
  __device__ static void each_span_of_stretch(int stretch, int pixels, Body body) {
    each_span_quickly(stretch * kStretch, min((stretch + 1) * kStretch, pixels), body);
  }

  Array logits;
  int channels, pixels;
  Span at;
  Reals leading = reals(-kInfinity), second = reals(-kInfinity);
  Ints leader{};
  Reals trailing{};  // the sum of exp(z - second) over all but the leader, or NaN
  Reals lead{};      // exp(second - leading)

  __device__ Channels(Array logits, int channels, int pixels, Span at)
      : logits(logits), channels(channels), pixels(pixels), at(at) {
    Mask has_nan{};
    for (int c = 0; c < channels; ++c) {
      Reals raw = load_prediction(logits + int64_t(c) * pixels, at), z = bounded(raw);
      has_nan |= raw != raw;
      leader = z > leading ? ints(c) : leader;
      second = max(min(z, leading), second);
      leading = max(z, leading);
    }
    for (int c = 0; c < channels; ++c) trailing += share(c);
    trailing = has_nan ? reals(kNaN) : trailing;
    lead = exp(second - leading);
  }

  // Keeps differences of infinite logits finite.
  __device__ static Reals bounded(Reals raw) { return min(max(raw, Real(-1e30)), Real(1e30)); }
  __device__ Reals logit(int c) const { return bounded(load_prediction(logits + int64_t(c) * pixels, at)); }
  __device__ Reals share(int c) const { return leader == c ? reals(0) : exp(min(logit(c) - second, Real(0))); }

  // The sum over k != c of exp z_k, over exp(second) for the leader and over exp(leading) for the others.
  __device__ Reals others(int c, Reals share) const { return leader == c ? trailing : 1 + lead * (trailing - share); }

  __device__ Reals against_rest(int c) const {
    Reals z = logit(c) - (leader == c ? second : leading) - log(others(c, share(c)));
    return trailing == trailing ? z : trailing;
  }

  // Calls write(c, dL/dz_c), given derivative(c), the derivative by against_rest(c).
  template <class Derivative, class Write>
  __device__ void backward(Derivative derivative, Write write) const {
    Reals from_leader{}, from_others{};
    for (int c = 0; c < channels; ++c) {
      Reals pull = pull_of(derivative(c), c, share(c));
      from_leader += leader == c ? pull : reals(0);
      from_others += leader == c ? reals(0) : pull;
    }
    for (int c = 0; c < channels; ++c) {
      Reals own = derivative(c), part = share(c);
      write(c, own - (leader == c ? from_others : part * (from_leader + lead * (from_others - pull_of(own, c, part)))));
    }
  }

  // Ignored pixels get zero even where their logits are NaN.
  __device__ Reals pull_of(Reals derivative, int c, Reals share) const {
    return derivative == 0 ? derivative : quick_divide(derivative, others(c, share));
  }
};

}  // namespace GEOSKEL_KERNELS
