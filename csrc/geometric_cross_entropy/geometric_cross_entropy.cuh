// Balanced cross-entropy whose off pixels weigh their distance to the target, to the power gamma.
#pragma once

#include "core/loss.cuh"

namespace GEOSKEL_KERNELS {

// -log of the probability given to the true label, and its derivative by the input.
struct Surprise {
  Reals value, derivative;

  __device__ static Surprise of_logits(const Pixels& pixels) {
    Reals against = pixels.on ? -pixels.raw : pixels.raw;
    Reals smaller = min(pixels.p, pixels.rest);
    return {max(against, Real(0)) - log_of_complement(1 - smaller, smaller), pixels.on ? -pixels.rest : pixels.p};
  }

  // Bounded as in torch.nn.BCELoss, which keeps both finite at p = 0 and p = 1.
  __device__ static Surprise of_probabilities(const Pixels& pixels) {
    Reals right = pixels.on ? pixels.p : pixels.rest, wrong = pixels.on ? pixels.rest : pixels.p;
    Reals value = right >= kTiny ? -log_of_complement(max(right, kTiny), wrong) : reals(100);
    return {min(value, Real(100)), (pixels.on ? reals(-1) : reals(1)) / max(right, Real(1e-12))};
  }

  // log(x), where x is 1 - rest but for rounding. Near 1 that rounding would be most of the result.
  __device__ static Reals log_of_complement(Reals x, Reals rest) { return log(x) + ((1 - x) - rest); }
};

// `distances` may be null if gamma is 0.
inline void add_geometric_cross_entropy(Loss& loss, Real weight, const Real* distances, double gamma) {
  const Batch batch = loss.begin_term();
  const Power power = Power::of(gamma);
  Real* parts = loss.parts(batch.runs());
  launch(loss.call.device, batch.maps(), batch.runs(), [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    const Real diagonal = map.info.diagonal(), share = weight * map.info.per_pixel();
    const Real on_weight = share * Real(max(map.info.counted - map.info.on, 1));
    const Real off_weight = share * Real(max(map.info.on, 1));
    Reals sum{};
    map.each_pixel(task.index, [&](Span at, const Pixels& pixels) {
      Reals pixel_weight = reals(off_weight);
      if (power.whole != 0) pixel_weight *= power(min(load(distances + task.map * map.pixels, at), diagonal));
      pixel_weight = pixels.on ? reals(on_weight) : pixels.counted ? pixel_weight : reals(0);
      Surprise surprise = map.has_logits ? Surprise::of_logits(pixels) : Surprise::of_probabilities(pixels);
      sum += surprise.value != 0 ? pixel_weight * surprise.value : reals(0);  // a high power can overflow
      map.write_gradient(at, pixel_weight * surprise.derivative);
    });
    store_once(parts + task.flat, lane_sum(sum));
  });
}

}  // namespace GEOSKEL_KERNELS
