// The mean squared error, weighted by each pixel's distance to the target's outline and to the prediction's.
#include "core/loss.cuh"
#include "distance_transform/distance_transform.cuh"

namespace GEOSKEL_KERNELS {

struct LabelPrediction {
  Batch batch;
  Labels predicted;

  Tasks tasks() const { return {batch.runs()}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    const Real half = map.raw_at(Real(0.5));
    map.each_pixel(task.index, FetchNothing(), [&](Span at, const Pixels& pixels, int) {
      store(predicted.of(task.map), at, pixels.raw > half ? ints(kOn) : pixels.counted ? ints(kOff) : ints(kIgnored));
    });
  }
};

struct HausdorffDT {
  Batch batch;
  const Real *to_target, *to_prediction;
  Power power;
  Real* parts;

  Tasks tasks() const { return {batch.runs()}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    const Real diagonal = map.info.diagonal, share = map.info.per_pixel;
    const auto fetch = [&](Span at) {
      return Several<Reals, 2>{load(to_target + task.map * map.pixels, at),
                               load(to_prediction + task.map * map.pixels, at)};
    };
    Reals sum{};
    map.each_checked_pixel(task.index, fetch, [&](Span at, const Pixels& pixels, const Several<Reals, 2>& distances) {
      // A target without an outline counts as a diagonal away, and a prediction without one adds nothing.
      const Reals target = min(abs(distances[0]), diagonal), own = abs(distances[1]);
      const Reals weight = (power(target) + power(own <= diagonal ? own : reals(0))) * share;
      const Reals error = pixels.on ? -pixels.rest : pixels.p;
      const Reals weighted = error != 0 ? weight * error : error;  // a high power can overflow
      sum += weighted * error;
      map.write_gradient(at, 2 * weighted * pixels.slope);
    });
    store_once(parts + task.flat, lane_sum(sum));
  }
};

}  // namespace GEOSKEL_KERNELS

template <>
void geoskel::Kernels<geoskel::Real>::hausdorff_dt_loss(const LossCall& call, double alpha) {
  compute_loss(call, [&](Loss& loss) {
    const Batch batch = loss.begin_term();
    const Real* to_target = distances_to(loss.work, loss.labels(), /*is_signed=*/true);
    Labels predicted = loss.labels();
    predicted.bytes = loss.work.take<uint8_t>(batch.maps() * batch.shape().pixels());
    predicted.tallies = nullptr;
    launch(loss.queue, LabelPrediction{batch, predicted});
    const Real* to_prediction = distances_to(loss.work, predicted, /*is_signed=*/true);
    const HausdorffDT hausdorff{batch, to_target, to_prediction, Power::of(alpha), loss.parts(batch.runs())};
    launch(loss.queue, hausdorff, loss.add_up());
  });
}
