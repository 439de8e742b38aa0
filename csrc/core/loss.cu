#include "core/loss.cuh"

#include "core/softmax.cuh"

namespace GEOSKEL_KERNELS {

// Its maps are the samples.
struct OneAgainstRest {
  Layout layout;
  Array logits;
  Real* out;

  Tasks tasks() const { return {ceil_div(layout.shape.pixels(), Channels::kStretch)}; }

  __device__ void operator()(const Task& task) const {
    const int pixels = layout.shape.pixels();
    const int64_t origin = task.map * layout.channels * pixels;
    Channels::each_span_of_stretch(task.index, pixels, [&](Span at) {
      const Channels softmax(logits + origin, layout.channels, pixels, at);
      for (int c = layout.first_channel; c < layout.channels; ++c)
        store(out + origin + int64_t(c) * pixels, at, softmax.against_rest(c));
    });
  }
};

// The sum of no maps is 0, and their mean is NaN, as in torch.nn.
struct ReduceNothing {
  Real *reduced, value;

  Tasks tasks() const { return {1}; }
  __device__ void operator()(const Task&) const { store_once(reduced, value); }
};

Loss::Loss(const LossCall& call) : call(call), work(call.device) {
  const Layout& layout = call.layout;
  const int64_t maps = layout.maps();
  const Labels labels = read_labels(work, layout, call.truth, true);
  queue = {call.device, maps, labels.arrivals};

  Array input = call.input;
  if (call.activation == Activation::kSoftmax) {
    Real* logits = work.take<Real>(layout.samples * layout.channels * layout.shape.pixels());
    launch({call.device, layout.samples}, OneAgainstRest{layout, input, logits});
    input = {logits, kIsFloat32 ? Dtype::kFloat32 : Dtype::kFloat64, sizeof(Real)};
  }
  const Real share = call.reduction == Reduction::kMean ? 1 / Real(maps) : 1;
  total_.batch = {labels, input, static_cast<Real*>(call.gradient), share, call.activation != Activation::kNone, false};

  Real* result = static_cast<Real*>(call.value);
  const bool reduces = call.reduction != Reduction::kNone && maps != 1;
  total_.values = reduces ? work.take<Real>(maps) : result;
  total_.reduced = reduces ? result : nullptr;
  if (reduces && maps == 0) launch({call.device, 1}, ReduceNothing{result, 0 * share});
}

}  // namespace GEOSKEL_KERNELS
