// The backward pass of every loss: the gradient that the forward pass saved, times what flows back into the value.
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

  __device__ Reals fetch(Span at) const { return saved ? load(saved, at) : reals(0); }

  // A gradient that is too steep for its dtype saturates, because no loss scale would mend it. One that overflows only
  // through `upstream` does not, because a gradient scaler must see that.
  __device__ Reals scaled(Reals own, Real steepest) const {
    const Reals value = own * upstream;
    const Reals limit = abs(own) > steepest ? reals(steepest) : reals(kInfinity);
    return value > limit ? limit : value < -limit ? -limit : value;
  }
};

struct ScaleGradient {
  static constexpr int kStretch = 4 * kRun;  // mostly there is nothing to do, and few tasks find that sooner

  BackwardCall call;
  Real steepest;

  Tasks tasks() const { return {ceil_div(call.layout.shape.pixels(), kStretch)}; }

  __device__ void operator()(const Task& task) const {
    const int pixels = call.layout.shape.pixels(), channels = call.layout.channels;
    const int sample = channels == 1 ? int(task.map) : int(task.map) / channels;
    const ScaledGradient gradient(call, sample, int(task.map) - sample * channels);
    const Array out = call.input_gradient + task.map * pixels;
    if (out.data == gradient.saved && gradient.upstream == 1) return;
    each_fetched<8>(
        task.index * kStretch, min((task.index + 1) * kStretch, pixels), [&](Span at) { return gradient.fetch(at); },
        [&](Span at, Reals own) { store_prediction(out, at, gradient.scaled(own, steepest)); });
  }
};

// Its maps are the samples.
struct ScaleSoftmaxGradient {
  BackwardCall call;
  Real steepest;

  Tasks tasks() const { return {ceil_div(call.layout.shape.pixels(), Channels::kStretch)}; }

  __device__ void operator()(const Task& task) const {
    const int pixels = call.layout.shape.pixels(), channels = call.layout.channels;
    const int64_t origin = task.map * channels * pixels;
    Channels::each_span_of_stretch(task.index, pixels, [&](Span at) {
      const auto derivative = [&](int c) {
        const ScaledGradient gradient(call, task.map, c);
        return gradient.scaled(gradient.fetch(at), steepest / 2);
      };
      Channels(call.input + origin, channels, pixels, at).backward(derivative, [&](int c, Reals value) {
        store_prediction(call.input_gradient + (origin + int64_t(c) * pixels), at, value);
      });
    });
  }
};

}  // namespace GEOSKEL_KERNELS

template <>
void geoskel::Kernels<geoskel::Real>::loss_backward(const BackwardCall& call) {
  const Real steepest = call.input_gradient.dtype == Dtype::kFloat16 ? Real(kHalfLargest) : kHuge / 2;
  if (call.activation == Activation::kSoftmax)
    launch({call.device, call.layout.samples}, ScaleSoftmaxGradient{call, steepest});
  else
    launch({call.device, call.layout.samples * call.layout.channels}, ScaleGradient{call, steepest});
}
