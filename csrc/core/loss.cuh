// What all losses share. A loss computes its value and its gradient together, while the data is in cache, so
// the backward pass only scales that gradient, and nothing else outlives the call.
#pragma once

#include "core/prediction.cuh"
#include "core/softmax.cuh"

namespace GEOSKEL_KERNELS {

// The parts, a fixed number for each map, that tasks write and `finish` adds up in a fixed order.
struct Terms {
  static constexpr int kMost = 4;
  Real* parts[kMost];
  int parts_per_map[kMost];
  int count = 0;
};

class Loss {
 public:
  explicit Loss(const LossCall& call) : call(call), work(call.device) {
    const bool is_softmax = call.activation == Activation::kSoftmax;
    batch_ = {read_labels(work, call.layout, call.truth, true),
              is_softmax ? one_against_rest(work, call.layout, call.input) : call.input,
              static_cast<Real*>(call.gradient), call.activation != Activation::kNone, false};
  }

  const Labels& labels() const { return batch_.labels; }

  // Each term asks once: the first writes the gradient and later ones add to it.
  Batch begin_term() {
    Batch batch = batch_;
    batch_.accumulates = true;
    return batch;
  }

  // Where task `flat` of a launch with this many tasks for each map puts its part of the value.
  Real* parts(int per_map) {
    terms_.parts_per_map[terms_.count] = per_map;
    return terms_.parts[terms_.count++] = work.take<Real>(call.layout.maps() * per_map);
  }

  void finish() {
    const Layout layout = call.layout;
    const Terms terms = terms_;
    const Array weight = call.weight;
    const int* faults = labels().faults;
    const int64_t maps = layout.maps();
    const Real share = call.reduction == Reduction::kMean ? Real(1) / Real(maps) : 1;
    Real* result = static_cast<Real*>(call.value);
    Real* values = call.reduction == Reduction::kNone ? result : work.take<Real>(maps);
    Real* factors = batch_.gradient ? batch_.gradient + maps * layout.shape.pixels() : nullptr;

    raise_faults(faults, layout);
    launch(call.device, maps, 1, [=] __device__(Task task) {
      Real factor = faults[task.map] ? kNaN : 1, value = 0;
      if (weight.data) factor *= read_any(weight, layout.channel(task.map) - layout.first_channel);
      for (int i = 0; i < terms.count; ++i)
        value += sum_of(terms.parts[i] + task.map * terms.parts_per_map[i], terms.parts_per_map[i]);
      store_once(values + task.map, value * factor);
      if (factors) store_once(factors + task.map, factor * share);
    });
    if (call.reduction == Reduction::kNone) return;
    // The mean of an empty batch is NaN, as in torch.nn.
    launch(call.device, 1, 1, [=] __device__(Task) { store_once(result, sum_of(values, int(maps)) * share); });
  }

  const LossCall& call;
  Workspace work;

 private:
  Batch batch_;
  Terms terms_;
};

// One map's saved gradient, scaled by what flows back into its value.
struct ScaledGradient {
  const Real* saved = nullptr;  // null for a channel that is not scored
  Real factor = 0, upstream = 0;

  __device__ ScaledGradient(const BackwardCall& call, int64_t sample, int channel) {
    const Layout& layout = call.layout;
    if (channel < layout.first_channel) return;
    const int64_t map = sample * layout.scored() + channel - layout.first_channel;
    const Real* all = static_cast<const Real*>(call.gradient);
    saved = all + map * layout.shape.pixels();
    factor = all[layout.maps() * layout.shape.pixels() + map];
    upstream = static_cast<const Real*>(call.upstream)[call.reduction == Reduction::kNone ? map : 0];
  }

  // A gradient too steep for its dtype saturates. One that overflows only through `upstream` does not,
  // because a gradient scaler must see that.
  __device__ Reals at(Span at, Real steepest) const {
    if (!saved) return reals(0);
    Reals value = load(saved, at);
    if (abs(upstream) <= 1) return bounded(value * (factor * upstream), steepest);
    return bounded(value * factor, steepest) * upstream;
  }

  __device__ static Reals bounded(Reals value, Real limit) {
    return value > limit ? reals(limit) : value < -limit ? reals(-limit) : value;
  }
};

inline void loss_backward(BackwardCall call) {
  const Layout layout = call.layout;
  const int pixels = layout.shape.pixels(), channels = layout.channels;
  const Dtype dtype = call.input_gradient.dtype;
  const Real steepest = dtype == Dtype::kFloat16 ? Real(kHalfLargest) : kHuge / 2;
  if (call.activation == Activation::kSoftmax) {
    launch(call.device, layout.samples, count_runs(pixels), [=] __device__(Task task) {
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
  launch(call.device, layout.samples * channels, count_runs(pixels), [=] __device__(Task task) {
    const ScaledGradient gradient(call, task.map / channels, int(task.map % channels));
    const Array out = call.input_gradient + task.map * pixels;
    each_span_of_run(task.index, pixels, [&](Span at) { store_prediction(out, at, gradient.at(at, steepest)); });
  });
}

}  // namespace GEOSKEL_KERNELS
