// One minus the harmonic mean of how much of each skeleton lies within the other map.
#include "core/loss.cuh"
#include "soft_cldice/soft_skeleton.cuh"

namespace GEOSKEL_KERNELS {

struct ReadProbabilities {
  Batch batch;
  Real *probabilities, *masses;
  // To be zeroed: the ticks, if there is a gradient, and a flag for each launch.
  int64_t* ticks;
  int *is_target_left, launches;

  Tasks tasks() const { return {batch.runs()}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    if (task.index == 0)
      each_span(0, launches, [&](Span at) { store(is_target_left + task.map * launches, at, ints(0)); });
    Reals mass{};
    map.each_checked_pixel(task.index, FetchNothing(), [&](Span at, const Pixels& pixels, int) {
      store(probabilities + task.map * map.pixels, at, pixels.counted ? pixels.p : reals(kNaN));
      if (ticks) store(ticks + task.map * map.pixels, at, ints(0));
      mass += pixels.p;
    });
    store_once(masses + task.flat, lane_sum(mass));
  }
};

struct ScoreSkeletons : Skeletons {
  Real smooth_numerator, smooth_denominator, smooth_mean;
  const Real* masses;
  Real most_ticks;  // for one addition, so that no pixel's total can overflow
  Real* values;
  Slopes* slopes;

  Tasks tasks() const { return {1, 0, kTeam}; }

  __device__ void operator()(const Task& task) const {
    const MapInfo& info = labels.info[task.map];
    const int runs = count_runs(labels.layout.shape.pixels());
    const auto sum = several<kSums>([&](int i) { return sum_of(task, parts_of(task.map, i), parts); });
    // A flat prediction has no skeleton, so against an empty target all of it counts.
    const bool is_empty = info.on == 0;
    const Real predicted =
        (is_empty ? sum_of(task, masses + task.map * runs, runs) : sum[kPredicted]) + smooth_denominator;
    if (task.member.rank != 0) return;

    const Real wanted = sum[kWanted] + smooth_denominator;
    const Real precision = (sum[kInside] + smooth_numerator) / predicted,
               recall = (sum[kCovered] + smooth_numerator) / wanted;
    const Real both = precision + recall + smooth_mean;
    const Real by_precision = -2 * recall * (recall + smooth_mean) / (both * both) / predicted;
    const Real by_recall = -2 * precision * (precision + smooth_mean) / (both * both) / wanted;
    const Real by_size = -by_precision * precision, by_inside = by_size + by_precision;
    const Real steepest = max(max(abs(by_size), abs(by_inside)), kTiny * most_ticks);
    store_once(values + task.map, info.counted ? 1 - 2 * precision * recall / both : 0);
    store_once(slopes + task.map, is_empty ? Slopes{0, 0, 0, by_size, 0}
                                           : Slopes{steepest / most_ticks, by_size / steepest * most_ticks,
                                                    by_inside / steepest * most_ticks, 0, by_recall});
  }
};

struct WriteSkeletonGradient {
  Batch batch;
  const Slopes* slopes;
  const int64_t* ticks;
  const uint8_t* is_target_skeleton;

  Tasks tasks() const { return {batch.gradient ? batch.runs() : 0}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    const Slopes slope = slopes[task.map];
    struct Fetched {
      Lanes<int64_t> ticks;
      Ints is_target_skeleton;
    };
    const auto fetch = [&](Span at) {
      return Fetched{load_raw(ticks + task.map * map.pixels, at),
                     load<Int>(is_target_skeleton + task.map * map.pixels, at)};
    };
    map.each_pixel(task.index, fetch, [&](Span at, const Pixels& pixels, const Fetched& fetched) {
      const Reals direct = slope.anywhere + convert<Real>(fetched.is_target_skeleton) * slope.on_target_skeleton;
      map.write_gradient(at, (convert<Real>(fetched.ticks) * slope.tick + direct) * pixels.slope);
    });
  }
};

// In each round a pixel is a source at most twice for each pixel that its value can have reached.
inline Real most_ticks(Shape shape, int rounds) {
  const double reached = min(std::pow(2.0 * rounds + 3, shape.axes), double(shape.pixels()));
  return Real(0x1p61 / (2 * rounds * reached));
}

inline void add_soft_cldice(Loss& loss, int rounds, Real smooth_numerator, Real smooth_denominator, Real smooth_mean) {
  const Batch batch = loss.begin_term();
  Workspace& work = loss.work;
  const Windows windows(batch.shape(), rounds);
  const int64_t maps = batch.maps(), size = maps * batch.shape().pixels(), gradient_size = batch.gradient ? size : 0;
  const int launches = ceil_div(rounds, windows.steps), parts = windows.count() * kTeam;
  const ReadProbabilities read{batch,
                               work.take<Real>(size),
                               work.take<Real>(maps * batch.runs()),
                               work.take<int64_t>(gradient_size),
                               work.take<int>(maps * launches),
                               launches};
  Skeletons skeletons{batch.labels,
                      {windows, rounds, launches},
                      {work, read.probabilities, size, launches},
                      {work, batch.labels.bytes, size, launches},
                      batch.gradient ? batch.gradient : work.take<Real>(size),  // which is written last
                      work.take<uint8_t>(size),
                      read.is_target_left,
                      work.take<Real>(maps * Skeletons::kSums * parts),
                      parts};
  int& number = skeletons.rounds.number;
  Slopes* slopes = work.take<Slopes>(maps);
  const Carried<int> sources(work, nullptr, gradient_size, launches);
  const int threads = work.device.threads;
  const bool takes_maps = !kIsGpu && (maps % threads == 0 || maps >= 4 * threads);

  launch(loss.queue, loss.summarise(), read);
  for (number = 0; number < launches; ++number) launch(loss.queue, PeelPrediction{skeletons}, PeelTarget{skeletons});
  launch(loss.queue, ScoreSkeletons{skeletons, smooth_numerator, smooth_denominator, smooth_mean, read.masses,
                                    most_ticks(batch.shape(), rounds), loss.parts(1), slopes});
  for (number = 0; batch.gradient && number < launches; ++number)
    launch(loss.queue, TraceSkeleton{skeletons, sources, slopes, read.ticks, takes_maps});
  launch(loss.queue, WriteSkeletonGradient{batch, slopes, read.ticks, skeletons.is_target_skeleton}, loss.add_up());
}

}  // namespace GEOSKEL_KERNELS

template <>
void geoskel::Kernels<geoskel::Real>::soft_cldice_loss(const LossCall& call, int64_t iterations, double smooth_nr,
                                                       double smooth_dr, double smooth) {
  compute_loss(call, [&](Loss& loss) {
    add_soft_cldice(loss, int(iterations) + 1, Real(smooth_nr), Real(smooth_dr), Real(smooth));
  });
}
