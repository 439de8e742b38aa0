// Balanced cross-entropy whose off pixels weigh their distance to the target, to the power gamma.
#include "distance_transform/distance_transform.cuh"
#include "geoskeleton/terms.cuh"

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
    return {min(value, Real(100)), quick_divide(pixels.on ? reals(-1) : reals(1), max(right, Real(1e-12)))};
  }

  // log(x), where x is 1 - rest but for rounding. Near 1 that rounding would be most of the result.
  __device__ static Reals log_of_complement(Reals x, Reals rest) { return log(x) + ((1 - x) - rest); }
};

struct GeometricCrossEntropy {
  Batch batch;
  Real weight;
  Power power;
  const Real* distances;  // null if the exponent is 0
  Real* parts;

  Tasks tasks() const { return {batch.runs()}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    const Real diagonal = map.info.diagonal, share = weight * map.info.per_pixel;
    const Real on_weight = share * Real(max(map.info.counted - map.info.on, 1));
    const Real off_weight = share * Real(max(map.info.on, 1));
    struct Fetched {
      Reals distance, gradient;
    };
    const auto fetch = [&](Span at) {
      return Fetched{distances ? load(distances + task.map * map.pixels, at) : reals(1), map.earlier_gradient(at)};
    };
    Reals sum{};
    map.each_checked_pixel(task.index, fetch, [&](Span at, const Pixels& pixels, const Fetched& fetched) {
      const Reals if_off = off_weight * power(min(fetched.distance, diagonal));
      const Reals pixel_weight = pixels.on ? reals(on_weight) : pixels.counted ? if_off : reals(0);
      const Surprise surprise = map.has_logits ? Surprise::of_logits(pixels) : Surprise::of_probabilities(pixels);
      sum += surprise.value != 0 ? pixel_weight * surprise.value : reals(0);  // a high power can overflow
      map.write_gradient(at, pixel_weight * surprise.derivative, fetched.gradient);
    });
    store_once(parts + task.flat, lane_sum(sum));
  }
};

void add_geometric_cross_entropy(Loss& loss, Real weight, double gamma, const Real* distances) {
  const Batch batch = loss.begin_term();
  if (gamma == 0)
    launch(loss.queue, loss.summarise());
  else if (!distances)
    distances = distances_to(loss.work, loss.labels());
  const GeometricCrossEntropy entropy{batch, weight, Power::of(gamma), distances, loss.parts(batch.runs())};
  launch(loss.queue, entropy, loss.add_up());
}

}  // namespace GEOSKEL_KERNELS

template <>
void geoskel::Kernels<geoskel::Real>::geometric_cross_entropy_loss(const LossCall& call, double gamma) {
  compute_loss(call, [&](Loss& loss) { add_geometric_cross_entropy(loss, 1, gamma); });
}
