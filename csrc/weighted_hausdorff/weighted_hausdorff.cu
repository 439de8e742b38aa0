// The weighted Hausdorff distance: from the prediction to the target, plus from the target to the prediction.
#include "distance_transform/distance_transform.cuh"
#include "weighted_hausdorff/given_points.cuh"
#include "weighted_hausdorff/point_distances.cuh"
#include "weighted_hausdorff/targets.cuh"

namespace GEOSKEL_KERNELS {

// Counts each tile's target pixels, unless `counts` is null, and measures what the second term needs.
struct SurveyTiles {
  Batch batch;
  Targets targets;
  Survey counts;

  Tasks tasks() const { return {targets.second_term == SecondTerm::kNone ? 0 : targets.tiling.tile_count()}; }

  __device__ void operator()(const Task& task) const {
    const Tiling& tiling = targets.tiling;
    const Vec3<int> corner = tiling.tile_corner(task.index);
    const bool is_soft = targets.second_term == SecondTerm::kSoft;
    Reals on{}, peak = reals(-kInfinity), mass{}, dim{};
    const bool reads_input = !is_soft || batch.labels.may_have(task.map, kFewTargets + 1);
    if (tiling.holds(corner) && batch.labels.may_have(task.map, 1)) {
      batch.map(task.map).specialised([&](const Map& map) {
        each_square_of_tile(tiling.shape, corner, [&](const Square& square) {
          if (!reads_input) {
            for (int i = 0; i < square.spans(); ++i) on += ones_where(load<Int>(map.labels, square.at(i)) == kOn);
          } else if (is_soft) {
            map.each_in(square, [&](int, const Pixels& pixels) {
              const Reals is_dim = ones_where(pixels.counted & (pixels.p <= kBrightestBackground));
              on += ones_where(pixels.on), mass += is_dim * pixels.p, dim += is_dim;
            });
          } else {
            map.each_in(square, [&](int, const Pixels& pixels) {
              on += ones_where(pixels.on);
              peak = max(confidence(pixels, targets.second_term == SecondTerm::kBlend), peak);
            });
          }
        });
      });
    }
    if (counts.tiles) store_once(counts.tiles + task.flat, Real(lane_sum(convert<Int>(on))));
    if (!is_soft) return store_once(targets.peaks.tiles + task.flat, lane_max(peak));
    if (!reads_input) return;
    store_once(targets.dim_mass.tiles + task.flat, lane_sum(mass));
    store_once(targets.dim_count.tiles + task.flat, Real(lane_sum(convert<Int>(dim))));
  }

  __device__ void finish(const Task& task) const {
    if (counts.tiles) counts.fold_blocks<Add>(task, targets.tiling);
    if (targets.peaks.tiles) targets.peaks.fold_blocks<Largest>(task, targets.tiling);
  }
};

struct ListTargetPixels {
  Labels labels;
  Tiling tiling;
  Survey counts;
  PointLists lists;

  Tasks tasks() const { return {counts.tiles ? tiling.tile_count() : 0}; }

  __device__ void operator()(const Task& task) const {
    constexpr int kCount = kInFlight<kSquareSpans>;
    counts.list_tile(task, tiling, lists, [&](Points& points) {
      each_square_of_tile(tiling.shape, tiling.tile_corner(task.index), [&](const Square& square) {
        square.each_batch<kCount>([&](int first) {
          const auto some =
              several<kCount>([&](int i) { return load<Int>(labels.of(task.map), square.at(first + i)); });
          unrolled<kCount>([&](int i) {
            if (kIsGpu || any(some[i] == kOn)) points.append(some[i] == kOn, square.position(first + i));
          });
        });
      });
    });
  }
};

inline void find_target_pixels(Loss& loss, const Batch& batch, Targets& targets) {
  const bool is_listed = targets.second_term != SecondTerm::kNone;
  const Survey counts = is_listed ? Survey(loss.work, batch.maps(), targets.tiling) : Survey();
  if (is_listed) targets.boxed.lists = {loss.work, batch.maps(), batch.shape().pixels(), batch.shape().is_deep()};
  launch(loss.queue, loss.summarise(), SurveyTiles{batch, targets, counts});

  Workspace work(loss.call.device);
  const Columns columns(work, batch.labels, /*signs=*/targets.distances ? 1 : 0, targets.least_measured);
  launch(loss.queue, PackColumns{columns}, ListTargetPixels{batch.labels, targets.tiling, counts, targets.boxed.lists});
  if (targets.distances) solve_lines(work.device, columns, targets.distances);
}

inline void find_target_points(Loss& loss, const Batch& batch, Targets& targets) {
  targets.boxed.lists = list_given_points(loss);
  const bool measures = targets.distances && targets.boxed.lists.capacity >= targets.least_measured;
  launch(loss.queue, measures ? enclose(loss.work, batch.maps(), batch.shape(), targets.boxed) : EnclosePoints{},
         SurveyTiles{batch, targets, {}});
  if (measures)
    launch(loss.queue, MeasureToPoints{batch.labels, targets.boxed, targets.least_measured, targets.distances});
}

void add_weighted_hausdorff(Loss& loss, HausdorffOptions options, Real* distances) {
  const Batch batch = loss.begin_term();
  const SecondTerm second_term = options.second == 0            ? SecondTerm::kNone
                                 : options.soft_min == 0        ? SecondTerm::kQuotient
                                 : std::isinf(options.soft_min) ? SecondTerm::kBlend
                                                                : SecondTerm::kSoft;
  const bool is_soft = second_term == SecondTerm::kSoft, has_points = !loss.call.truth.points.empty();
  Targets targets{second_term, Tiling(batch.shape())};
  const auto survey = [&] { return Survey(loss.work, batch.maps(), targets.tiling); };
  if (is_soft)
    targets.dim_mass = survey(), targets.dim_count = survey();
  else if (second_term != SecondTerm::kNone)
    targets.peaks = survey();

  Workspace passing(loss.call.device);
  targets.distances =
      distances ? distances : passing.take<Real>(options.first != 0 ? batch.maps() * batch.shape().pixels() : 0);
  targets.least_measured = distances                           ? 0
                           : is_soft                           ? kFewTargets + 1
                           : has_points || options.second != 0 ? kMostTried + 1
                                                               : 1;
  has_points ? find_target_points(loss, batch, targets) : find_target_pixels(loss, batch, targets);
  is_soft ? add_soft_minimum(loss, batch, targets, options, passing) : add_hard_minimum(loss, batch, targets, options);
}

}  // namespace GEOSKEL_KERNELS

template <>
void geoskel::Kernels<geoskel::Real>::weighted_hausdorff_loss(const LossCall& call, double first, double second,
                                                              double alpha, double soft_min, double eps) {
  compute_loss(call, [&](Loss& loss) { add_weighted_hausdorff(loss, {first, second, alpha, soft_min, eps}); });
}
