// Local expansions for the outliers (P2L, then L2P), and their transpose. Whatever its p, a pixel's cost is a smooth
// function of a far target's position, so the targets of a cell share the sums at its Chebyshev nodes: a sheet of 8 x
// 8, or in a volume 8 such sheets.
#pragma once

#include "weighted_hausdorff/soft_minimum/direct.cuh"

namespace GEOSKEL_KERNELS {

// In [-1, 1], for i from 0 to 7.
template <class V>
__device__ inline V chebyshev_node(V i) {
  const V from_middle = abs(i - Real(3.5));
  const V size = from_middle < 2 ? (from_middle < 1 ? Real(0.19509032201612825) : Real(0.55557023301960218))
                                 : (from_middle < 3 ? Real(0.83146961230254524) : Real(0.98078528040323043));
  return i < 4 ? -size : size;
}

// The Lagrange polynomial of node i.
template <class V>
__device__ inline Reals chebyshev_weight(V i, Reals x) {
  Reals at_x = reals(1);
  V at_node = V{} + 1;
  GEOSKEL_UNROLL
  for (int other = 0; other < kClusterSide; ++other) {
    const Real node = chebyshev_node(Real(other));
    at_x = i == Real(other) ? at_x : at_x * (x - node);
    at_node = i == Real(other) ? at_node : at_node * (chebyshev_node(i) - node);
  }
  return at_x * (1 / at_node);
}

struct Sheet {
  Cell cell;
  int z;  // among the cell's sheets
};

struct Clusters : Pyramid {
  int cells;
  Real* values;   // at each cell's nodes: the far outliers' sum at scale 1, and later the targets' weights
  int* occupied;  // whether the cell has a target

  Clusters(Workspace& work, int64_t maps, Pyramid pyramid)
      : Pyramid(pyramid),
        cells(cells_below(levels)),
        values(work.take<Real>(maps * cells * sheets() * kSheetNodes)),
        occupied(work.take<int>(maps * cells)) {}

  __host__ __device__ int sheets() const { return sheets_in_cluster(shape); }
  __device__ Real* of(int64_t map, int number) const {
    return values + (map * cells + number) * sheets() * kSheetNodes;
  }

  // Most maps have no clusters, so a GPU starts only as many tasks as can fill it.
  int tasks(int64_t maps, int team) const {
    return int(min(int64_t(cells * sheets()),
                   kIsGpu ? ceil_div(int64_t(4096 / team), int(max(maps, int64_t(1)))) : INT32_MAX));
  }

  // Calls body(sheet, its cell's number) for this member's share of the sheets from level `leaf` up, the highest first.
  template <class Body>
  __device__ void each_sheet(int leaf, Member member, Body body) const {
    int index = member.rank;
    for (int level = levels - 1; level >= leaf; index -= count(level--) * sheets())
      for (; index < count(level) * sheets(); index += member.count)
        body(Sheet{numbered(level, index / sheets()), index % sheets()}, cells_below(level) + index / sheets());
  }

  __device__ Zone zone(const Plan& plan, Cell cell) const {
    return cell.level < levels ? cell.zone(plan.cluster_radius) : Zone::everywhere();
  }

  // The cells at the map's edge also take the points just outside it.
  __device__ Zone inside(Cell cell) const {
    Zone zone = cell.zone({1, 1, 1});
    const auto open_at_edges = [&](Real& start, Real& stop, int index, int size) {
      if (index == 0) start = -kInfinity;
      if (index == Pyramid::along(size, cell.level) - 1) stop = kInfinity;
    };
    open_at_edges(zone.start.z, zone.stop.z, cell.z, shape.depth);
    open_at_edges(zone.start.y, zone.stop.y, cell.y, shape.height);
    open_at_edges(zone.start.x, zone.stop.x, cell.x, shape.width);
    return zone;
  }

  __device__ static Reals row_of(Span nodes) { return convert<Real>(nodes.index() >> 3); }
  __device__ static Reals column_of(Span nodes) { return convert<Real>(nodes.index() & 7); }

  // Within the cell, from -1 to 1.
  __device__ static Reals local(Cell cell, int index, Reals at) {
    return (at - cell.middle(index)) * (1 / cell.half_side());
  }

  __device__ Reals weight(Sheet sheet, Reals z) const {
    return sheets() == 1 ? reals(1) : chebyshev_weight(Real(sheet.z), local(sheet.cell, sheet.cell.z, z));
  }

  template <class V>
  __device__ Vec3<V> node(Sheet sheet, V row, V column) const {
    const Cell cell = sheet.cell;
    const auto place = [&](int index, auto i) { return cell.middle(index) + cell.half_side() * chebyshev_node(i); };
    return {V{} + (sheets() == 1 ? 0 : place(cell.z, Real(sheet.z))), place(cell.y, row), place(cell.x, column)};
  }

  GEOSKEL_OUT_OF_LINE __device__ Reals interpolate(int64_t map, Cell cell, const Vec3<Reals>& points) const {
    Reals columns[kClusterSide], total{};
    GEOSKEL_UNROLL
    for (int j = 0; j < kClusterSide; ++j) columns[j] = chebyshev_weight(Real(j), local(cell, cell.x, points.x));
    const Real* sums = of(map, cells_below(cell.level) + index(cell));
    for (int z = 0; z < sheets(); ++z) {
      Reals sheet{};
      GEOSKEL_NO_UNROLL
      for (int i = 0; i < kClusterSide; ++i) {
        Reals row{};
        GEOSKEL_UNROLL
        for (int j = 0; j < kClusterSide; ++j) row += *sums++ * columns[j];
        sheet += row * chebyshev_weight(Real(i), local(cell, cell.y, points.y));
      }
      total += sheet * weight({cell, z}, points.z);
    }
    return total;
  }
};

// At each cell with a target, sums the outliers that are far from it but not from its parent.
template <class Exponent>
struct SumAtClusters : Multipole<Exponent> {
  static constexpr int kRegisters = 128;

  Clusters clusters;
  int teams;

  Tasks tasks() const { return {teams, kBatchScratch, kTeam}; }

  __device__ void operator()(const Task& task) const {
    const Plan plan = this->plans[task.map];
    if (!kIsFloat32 || plan.cluster_level < 0) return;
    clusters.each_sheet(plan.cluster_level, {task.index, teams}, [&](Sheet sheet, int number) {
      const Cell cell = sheet.cell;
      const bool is_occupied = BoxesInZone(this->targets.boxed, task.map, clusters.inside(cell)).next() >= 0;
      if (task.member.rank == 0 && sheet.z == 0)
        store_once(clusters.occupied + task.map * clusters.cells + number, int(is_occupied));
      if (!is_occupied) return;

      constexpr int kSpans = kSheetNodes / kLanes;
      auto sums = several<kSpans>([&](int) { return ScaledSum<Exponent>{this->power, reals(1)}; });
      const auto add = [&](const Outliers& outliers) {
        for (int i = 0; i < kSpans; ++i)
          add_outliers(sums[i], outliers, plan,
                       clusters.node(sheet, Clusters::row_of(span(i * kLanes)), Clusters::column_of(span(i * kLanes))));
      };
      this->outliers.each_batch(task.map, task.scratch, task.member, clusters.zone(plan, cell.parent()),
                                clusters.zone(plan, cell), add);
      for (int i = 0; i < kSpans; ++i) {
        const Reals total = fold_team<Add>(task, sums[i].total.sum * this->power(1 / sums[i].scale));
        if (task.member.rank == 0)
          store(clusters.of(task.map, number) + sheet.z * kSheetNodes, span(i * kLanes), total);
      }
    });
  }
};

// Adds the outliers to a group of targets: the near ones directly, and the others from each level's nodes.
template <class Exponent>
__device__ inline void add_clustered(ScaledSum<Exponent>& sum, const Task& task, Member member,
                                     const Lists<Outliers>& outliers, const Clusters& clusters, const Plan& plan,
                                     const Vec3<Reals>& targets, Mask waiting) {
  const Vec3<Reals> pixels = nearest_pixel(clusters.shape, targets);
  for (int turn = 0; any(waiting);) {
    const int lane = lowest_bit(ballot(waiting));
    const auto index = [&](Reals at) { return int(lane_value(at, lane)) / kSide >> plan.cluster_level; };
    const Cell leaf{plan.cluster_level, index(pixels.z), index(pixels.y), index(pixels.x)};
    const Mask inside = waiting & clusters.inside(leaf).holds(pixels);
    ScaledSum<Exponent> own = sum;
    outliers.each_batch(task.map, task.scratch, member, clusters.zone(plan, leaf), Zone::nowhere(),
                        [&](const Outliers& some) { add_outliers(own, some, plan, targets); });
    for (Cell cell = leaf; cell.level < clusters.levels; cell = cell.parent())
      if ((--turn & (member.count - 1)) == member.rank)
        own.merge(reals(1), clusters.interpolate(task.map, cell, targets));
    sum.scale = inside ? own.scale : sum.scale;
    sum.total = {inside ? own.total.sum : sum.total.sum, inside ? own.total.excess : sum.total.excess};
    waiting &= !inside;
  }
}

// The transpose of the interpolation: moves each cell's targets' weights, at scale 1, to its nodes.
template <class Exponent>
struct WeighClusters : Multipole<Exponent> {
  static constexpr int kRegisters = 80;

  Clusters clusters;
  int weighers;

  Tasks tasks() const { return {weighers, kBatchScratch + kSheetNodes}; }

  __device__ void operator()(const Task& task) const {
    const int leaf = this->plans[task.map].cluster_level;
    if (!kIsFloat32 || leaf < 0) return;
    clusters.each_sheet(leaf, {task.index, weighers}, [&](Sheet sheet, int number) {
      if (!clusters.occupied[task.map * clusters.cells + number]) return;
      Real* of_batch = task.scratch + kBatchScratch;
      CompensatedSum totals[kSheetNodes / kLanes];
      this->targets.each_batch(
          task.map, task.scratch, {}, clusters.inside(sheet.cell), Zone::nowhere(),
          [&](const WeightedTargets& targets) {
            weigh(of_batch, sheet, targets);
            sync_lanes();
            unrolled<kSheetNodes / kLanes>([&](int i) { totals[i].add(load(of_batch, span(i * kLanes))); });
          });
      unrolled<kSheetNodes / kLanes>([&](int i) {
        store(clusters.of(task.map, number) + sheet.z * kSheetNodes, span(i * kLanes), totals[i].sum);
      });
    });
  }

  __device__ void weigh(Real* nodes, Sheet sheet, const WeightedTargets& targets) const {
    const Cell cell = sheet.cell;
    each_span(0, targets.points.count, [&](Span at) {
      const Vec3<Reals> point = targets.points.load_span(at);
      const Reals scale = load(targets.scales, at);
      store(targets.weights, at,
            load(targets.weights, at) * scale * this->power(scale) * clusters.weight(sheet, point.z));
      store(targets.points.y, at, Clusters::local(cell, cell.y, point.y));
      store(targets.points.x, at, Clusters::local(cell, cell.x, point.x));
    });
    GEOSKEL_NO_UNROLL
    for (int i = 0; i < kClusterSide; ++i) {
      Several<Reals, kClusterSide> sums{};
      each_span(0, targets.points.count, [&](Span at) {
        const Reals row = load(targets.weights, at) * chebyshev_weight(Real(i), load(targets.points.y, at)),
                    x = load(targets.points.x, at);
        unrolled<kClusterSide>([&](int j) { sums[j] += row * chebyshev_weight(Real(j), x); });
      });
      unrolled<kClusterSide>([&](int j) { store_once(nodes + i * kClusterSide + j, lane_sum(sums[j])); });
    }
  }
};

// All targets' descent at a group of outliers: that of the near ones directly, and of the others from the nodes.
template <class Exponent>
__device__ inline Reals clustered_descent(const Task& task, const Clusters& clusters,
                                          const Lists<WeightedTargets>& targets, const Plan& plan,
                                          const Vec3<Reals>& position, Mask active, Reals p, Reals s, Exponent power) {
  CompensatedSum total;
  const int* occupied = clusters.occupied + task.map * clusters.cells;
  const auto far = [&](Cell cell, int number) {
    if (!occupied[number]) return;
    for (int z = 0; z < clusters.sheets(); ++z) {
      sync_lanes();
      const Real* weights =
          stage<kSheetNodes>(task.scratch, clusters.of(task.map, number) + z * kSheetNodes, kSheetNodes);
      sync_lanes();
      Reals sum{};
      GEOSKEL_NO_UNROLL
      for (int i = 0; i < kClusterSide; ++i) {
        Real row[kClusterSide];
        load_shared(row, weights + i * kClusterSide);
        const auto d = plan.distances<kClusterSide>([&](int j) { return clusters.node({cell, z}, Real(i), Real(j)); },
                                                    [&](int) { return position; });
        unrolled<kClusterSide>([&](int j) { sum += descent(1, row[j], d[j], p, s, power); });
      }
      total.add(sum);
    }
  };
  const auto near = [&](Cell cell, int number) {
    if (!occupied[number]) return;
    targets.each_batch(task.map, task.scratch, {}, clusters.inside(cell), Zone::nowhere(),
                       [&](const WeightedTargets& some) { total.add(descent(some, plan, position, p, s, power)); });
  };
  clusters.visit(clusters.levels - 1, plan.cluster_level, plan.cluster_radius, position, active, {}, far, near);
  return total.sum;
}

}  // namespace GEOSKEL_KERNELS
