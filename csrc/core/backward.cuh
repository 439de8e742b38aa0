// The backward pass of every loss: the gradient that the forward pass saved, times what flows back into the value.
#pragma once

#include "core/softmax.cuh"

namespace GEOSKEL_KERNELS {

// One channel of the saved gradient.
struct ScaledGradient {
  Real* saved = nullptr;  // null for a channel that is not scored
  Real upstream = 0;

  __device__ ScaledGradient(const BackwardCall& call, int64_t sample, int channel) {
    const Layout& layout = call.layout;
    if (channel < layout.first_channel) return;
    const int64_t map = sample * layout.scored() + channel - layout.first_channel;
    saved = static_cast<Real*>(call.gradient) + map * layout.shape.pixels();
    upstream = static_cast<const Real*>(call.upstream)[call.is_upstream_per_map ? map : 0];
  }

  // A gradient that is too steep for its dtype saturates, because no loss scale would mend it. One that overflows only
  // through `upstream` does not, because a gradient scaler must see that.
  __device__ Reals at(Span at, Real steepest) const {
    if (!saved) return reals(0);
    const Reals own = load(saved, at), value = own * upstream;
    const Reals limit = abs(own) > steepest ? reals(steepest) : reals(kInfinity);
    return value > limit ? limit : value < -limit ? -limit : value;
  }
};

inline void loss_backward(BackwardCall call) {
  const int pixels = call.layout.shape.pixels(), channels = call.layout.channels;
  const Real steepest = call.input_gradient.dtype == Dtype::kFloat16 ? Real(kHalfLargest) : kHuge / 2;
  if (call.activation == Activation::kSoftmax) {
    launch(call.device, call.layout.samples, count_runs(pixels), [=] __device__(Task task) {
      const int64_t origin = task.map * channels * pixels;
      each_span_of_run(task.index, pixels, [&](Span at) {
        Channels(call.input + origin, channels, pixels, at)
            .backward([&](int c) { return ScaledGradient(call, task.map, c).at(at, steepest / 2); },
                      [&](int c, Reals value) {
                        store_prediction(call.input_gradient + (origin + int64_t(c) * pixels), at, value);
                      });
      });
    });
    return;
  }
  launch(call.device, call.layout.samples * channels, count_runs(pixels), [=] __device__(Task task) {
    const ScaledGradient gradient(call, task.map / channels, int(task.map % channels));
    const Array out = call.input_gradient + task.map * pixels;
    if (out.data == gradient.saved && gradient.upstream == 1) return;
    each_span_of_run(task.index, pixels, [&](Span at) { store_prediction(out, at, gradient.at(at, steepest)); });
  });
}

}  // namespace GEOSKEL_KERNELS
