// The share of a tube around the target's skeleton that the prediction misses.
#include "core/loss.cuh"

namespace GEOSKEL_KERNELS {

struct Tubes {
  Batch batch;
  const uint8_t* near_skeleton;
  Real* slopes;  // for each map, the derivative by a p of its tube

  __device__ auto fetcher(const Task& task, const Map& map) const {
    return [own = near_skeleton + task.map * map.pixels](Span at) { return load<Int>(own, at); };
  }
  __device__ static Mask holds(const Pixels& pixels, Ints is_near) { return pixels.on & (is_near != 0); }
};

struct SumTubes : Tubes {
  Real smooth;
  Real *sizes, *misses, *values;

  Tasks tasks() const { return {batch.runs()}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    Reals size{}, missed{};
    map.each_checked_pixel(task.index, fetcher(task, map), [&](Span, const Pixels& pixels, Ints is_near) {
      size += ones_where(holds(pixels, is_near)), missed += holds(pixels, is_near) ? pixels.rest : reals(0);
    });
    store_once(sizes + task.flat, lane_sum(size)), store_once(misses + task.flat, lane_sum(missed));
  }

  __device__ void finish(const Task& task) const {
    const int runs = batch.runs();
    const Real size = sum_of(task, sizes + task.map * runs, runs),
               missed = sum_of(task, misses + task.map * runs, runs);
    const Real share = size > 0 ? 1 / (size + smooth) : 0;
    if (task.member.rank == 0) store_once(values + task.map, missed * share), store_once(slopes + task.map, -share);
  }
};

struct WriteTubesGradient : Tubes {
  Tasks tasks() const { return {batch.gradient ? batch.runs() : 0}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    const Real slope = slopes[task.map];
    map.each_pixel(task.index, fetcher(task, map), [&](Span at, const Pixels& pixels, Ints is_near) {
      map.write_gradient(at, holds(pixels, is_near) ? slope * pixels.slope : reals(0));
    });
  }
};

}  // namespace GEOSKEL_KERNELS

template <>
void geoskel::Kernels<geoskel::Real>::skeleton_recall_loss(const LossCall& call, int64_t radius, double smooth) {
  compute_loss(call, [&](Loss& loss) {
    const Batch batch = loss.begin_term();
    uint8_t* near_skeleton = loss.work.take<uint8_t>(batch.maps() * batch.shape().pixels());
    mark_skeletons(call.device, call.layout, batch.labels.bytes, int(radius), near_skeleton);
    const Tubes tubes{batch, near_skeleton, loss.work.take<Real>(batch.maps())};
    const auto runs = [&] { return loss.work.take<Real>(batch.maps() * batch.runs()); };
    launch(loss.queue, loss.summarise(), SumTubes{tubes, Real(smooth), runs(), runs(), loss.parts(1)});
    launch(loss.queue, WriteTubesGradient{tubes}, loss.add_up());
  });
}
