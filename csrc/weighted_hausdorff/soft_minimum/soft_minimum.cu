// The weighted Hausdorff distance with a generalized mean of exponent -r in place of the minimum.
//
// Summed directly, it costs pixels x targets, and only a map with few targets is (few_targets.cuh). The others take an
// interpolation-based fast multipole method, whose sources are the pixels:
//
//   plan.cuh, planning.cuh        split the pixels into a background, which can be expanded, and outliers
//   pyramid.cuh, expansions.cuh   the tree, its interaction lists, and the translations between its levels
//   upward.cuh                    P2M and M2M for the background
//   evaluate.cuh                  M2P and P2P at the targets
//   downward.cuh                  the gradient: P2L, L2L, L2P and P2P, with the targets as sources
//   direct.cuh, lists.cuh         P2P, which is all that the outliers need unless the targets are many
//   clusters.cuh                  P2L and L2P for the outliers, where they are
#include "weighted_hausdorff/soft_minimum/downward.cuh"
#include "weighted_hausdorff/soft_minimum/evaluate.cuh"
#include "weighted_hausdorff/soft_minimum/planning.cuh"
#include "weighted_hausdorff/soft_minimum/upward.cuh"

namespace GEOSKEL_KERNELS {

void add_soft_minimum(Loss& loss, const Batch& batch, Targets targets, const HausdorffOptions& options,
                      Workspace& passing) {
  Workspace& work = loss.work;
  const Queue& queue = loss.queue;
  const int64_t maps = batch.maps();
  const Shape shape = batch.shape();
  const Tiling& tiling = targets.tiling;
  const double r = -options.soft_min;
  const Interpolation& interpolation = Interpolation::get();

  const FirstTerm first(loss, batch, targets, options);
  const Planner planner(targets, r, first.eps, /*has_points=*/!loss.call.truth.points.empty());
  const Expansions expansions(work, maps, shape, planner.levels);
  const Clusters clusters(work, maps, planner.clusters);
  const Sharing sharing(work, maps, targets.boxed.lists, shape);
  const RunSums run_sums{work.take<Real>(maps * batch.runs() * 2 * kFewTargets), batch.runs()};
  Plan* plans = work.take<Plan>(maps);
  const bool may_be_many = targets.boxed.lists.capacity > kFewTargets;
  const Survey outlier_counts = may_be_many ? Survey(work, maps, tiling) : Survey();

  with_power<1, 9>(r, [&](auto power) {
    using Exponent = decltype(power);
    launch(queue,
           MakePlans{batch, planner, targets.dim_mass.tiles, targets.dim_count.tiles, tiling.tile_count(), plans,
                     sharing.arrivals, sharing.counters},
           expansions.cells + clusters.cells ? enclose(work, maps, shape, targets.boxed) : EnclosePoints{},
           SumFirstTerm{first}, SumFewTargets<Exponent>{first, run_sums, power});
    launch(queue, FormMoments{batch, plans, expansions, tiling, outlier_counts, interpolation, Series(r), Power::of(r)},
           WriteFirstGradient{first});
    passing.release();

    Lists<Outliers> outliers(work, maps,
                             {may_be_many ? PointLists(work, maps, shape.pixels(), shape.is_deep()) : PointLists()});
    for (int level = 1; level < max(expansions.levels, 2); ++level)
      launch(queue, MergeMoments{plans, expansions, interpolation, level},
             ListOutliers{batch, plans, tiling, level == 1 ? outlier_counts : Survey(), outliers});
    if (clusters.cells) launch(queue, enclose(work, maps, shape, outliers.boxed));

    const Multipole<Exponent> shared{batch, plans, expansions, outliers, {work, maps, targets.boxed}, power};
    launch(queue, SumAtClusters<Exponent>{shared, clusters, clusters.tasks(maps, kTeam)});
    launch(queue, EvaluateTargets<Exponent>{shared, clusters, run_sums, sharing, Real(options.second),
                                            loss.parts(sharing.tasks)});

    for (int level = expansions.levels - 1, weighers = clusters.tasks(maps, 1);
         batch.gradient && (level >= 0 || weighers); --level, weighers = 0)
      launch(queue, FormLocalExpansions<Exponent>{shared, interpolation, level},
             WeighClusters<Exponent>{shared, clusters, weighers});
    launch(queue, AddOutliersGradient<Exponent>{shared, clusters},
           AddBackgroundGradient<Exponent>{shared, interpolation, Series(r + 1)},
           WriteFewTargetsGradient<Exponent>{first, shared.targets, power}, loss.add_up());
  });
}

}  // namespace GEOSKEL_KERNELS
