// What all losses share. A loss computes its value and its gradient together, while the data is in cache, so the
// backward pass only scales that gradient, and nothing else outlives the call.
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
              static_cast<Real*>(call.gradient),
              call.reduction == Reduction::kMean ? 1 / Real(call.layout.maps()) : 1,
              call.activation != Activation::kNone,
              false};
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
    const Batch batch = batch_;
    const Terms terms = terms_;
    Real* result = static_cast<Real*>(call.value);
    const bool reduces = call.reduction != Reduction::kNone && batch.maps() != 1;
    Real* values = !reduces ? result : work.take<Real>(batch.maps());

    raise_faults(batch.labels.faults, call.layout);
    launch(alone(call.device), batch.maps(), 1, [=] __device__(Task task) {
      const Map map = batch.map(task.map);
      Real value = *map.faults ? kNaN : 0;
      for (int i = 0; i < terms.count; ++i)
        value += sum_of(terms.parts[i] + task.map * terms.parts_per_map[i], terms.parts_per_map[i]);
      store_once(values + task.map, value * map.info.weight);
      if (*map.faults && map.gradient) each_span(0, map.pixels, [&](Span at) { store(map.gradient, at, reals(kNaN)); });
    });
    if (!reduces) return;
    // The mean of an empty batch is NaN, as in torch.nn.
    launch(call.device, 1, 1,
           [=] __device__(Task) { store_once(result, sum_of(values, int(batch.maps())) * batch.share); });
  }

  const LossCall& call;
  Workspace work;

 private:
  Batch batch_;
  Terms terms_;
};

}  // namespace GEOSKEL_KERNELS
