// Outliers against many targets. Whatever its p, a pixel's cost is a smooth function of a far target's position, so the
// targets of a cell share the sums at its Chebyshev nodes: a sheet of 8 x 8, or in a volume 8 such sheets.
#pragma once

#include "weighted_hausdorff/soft_minimum/sources.cuh"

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
  return at_x / at_node;
}

struct Sheet {
  Cell cell;
  int z;  // among the cell's sheets
};

struct Clusters {
  Pyramid pyramid;
  int first_cell = 0, cells;  // those of the levels that may have clusters
  Real* values;               // at each cell's nodes: the far outliers' sum at scale 1, and later the targets' weights
  int* occupied;              // whether the cell has a target

  Clusters(Workspace& work, int64_t maps, Pyramid pyramid, int least_level) : pyramid(pyramid) {
    for (int level = 0; level < least_level; ++level) first_cell += pyramid.count(level);
    cells = int(pyramid.cells) - first_cell;
    values = work.take<Real>(maps * count() * kSheetNodes);
    occupied = work.take<int>(maps * cells);
  }

  __host__ __device__ int sheets() const { return sheets_in_cluster(pyramid.shape); }
  int count() const { return cells * sheets(); }
  __device__ Sheet numbered(int index) const {
    return {pyramid.numbered(first_cell + index / sheets()), index % sheets()};
  }

  __device__ int64_t number(int64_t map, Cell cell) const { return map * cells + pyramid.number(cell) - first_cell; }
  __device__ Real* of(int64_t map, Cell cell) const { return values + number(map, cell) * sheets() * kSheetNodes; }

  __device__ Zone zone(const Plan& plan, Cell cell) const {
    return cell.level < pyramid.levels ? cell.zone(plan.cluster_radius) : Zone::everywhere();
  }

  // The cells at the map's edge also take the points just outside it.
  __device__ Zone inside(Cell cell) const {
    Zone zone = cell.zone({1, 1, 1});
    const auto open_at_edges = [&](Real& start, Real& stop, int index, int size) {
      if (index == 0) start = -kInfinity;
      if (index == Pyramid::along(size, cell.level) - 1) stop = kInfinity;
    };
    open_at_edges(zone.start.z, zone.stop.z, cell.z, pyramid.shape.depth);
    open_at_edges(zone.start.y, zone.stop.y, cell.y, pyramid.shape.height);
    open_at_edges(zone.start.x, zone.stop.x, cell.x, pyramid.shape.width);
    return zone;
  }

  __device__ static Reals row_of(Span nodes) { return convert<Real>(nodes.index() >> 3); }
  __device__ static Reals column_of(Span nodes) { return convert<Real>(nodes.index() & 7); }

  // Within the cell, from -1 to 1.
  __device__ static Reals local(Cell cell, int index, Reals at) { return (at - cell.middle(index)) / cell.half_side(); }

  __device__ Reals weight(Sheet sheet, Reals z) const {
    return sheets() == 1 ? reals(1) : chebyshev_weight(Real(sheet.z), local(sheet.cell, sheet.cell.z, z));
  }

  template <class V>
  __device__ Vec3<V> node(Sheet sheet, V row, V column) const {
    const Cell cell = sheet.cell;
    const auto place = [&](int index, auto i) { return cell.middle(index) + cell.half_side() * chebyshev_node(i); };
    return {V{} + (sheets() == 1 ? 0 : place(cell.z, Real(sheet.z))), place(cell.y, row), place(cell.x, column)};
  }

  __device__ Reals interpolate(int64_t map, Cell cell, const Vec3<Reals>& points) const {
    Reals columns[kClusterSide], total{};
    GEOSKEL_UNROLL
    for (int j = 0; j < kClusterSide; ++j) columns[j] = chebyshev_weight(Real(j), local(cell, cell.x, points.x));
    const Real* sums = of(map, cell);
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
void sum_at_clusters(const Device& device, Sources sources, Clusters clusters, Lists<Targets> pulls, Exponent power) {
  launch_teams(device, sources.batch.maps(), clusters.count(), kBatchScratch, [=] __device__(Task task) {
    const Plan plan = sources.plans[task.map];
    if (plan.cluster_level < 0) return;
    const Sheet sheet = clusters.numbered(task.index);
    const Cell cell = sheet.cell;
    if (cell.level < plan.cluster_level) return;
    const bool is_occupied = BoxesInZone(pulls.boxed, task.map, clusters.inside(cell)).next() >= 0;
    if (task.rank == 0 && sheet.z == 0)
      store_once(clusters.occupied + clusters.number(task.map, cell), int(is_occupied));
    if (!is_occupied) return;

    ScaledSum<Exponent> sums[kSheetNodes / kLanes];
    for (auto& sum : sums) sum = {power, reals(1)};
    const auto add = [&](const Outliers& outliers) {
      for (int first = 0; first < kSheetNodes; first += kLanes)
        sums[first / kLanes].add_outliers(
            outliers, plan, clusters.node(sheet, Clusters::row_of(span(first)), Clusters::column_of(span(first))));
    };
    sources.outliers.each_batch(task, clusters.zone(plan, cell.parent()), clusters.zone(plan, cell), kTeam, add);
    for (int first = 0; first < kSheetNodes; first += kLanes) {
      ScaledSum<Exponent>& sum = sums[first / kLanes];
      sum.join_team(task, kBatchScratch);
      if (task.rank == 0)
        store(clusters.values + task.flat * kSheetNodes, span(first), sum.total.sum * power(1 / sum.scale));
    }
  });
}

// Adds the outliers to a group of targets: the near ones exactly, and the others from each level's nodes.
template <class Exponent>
__device__ inline void add_clustered(ScaledSum<Exponent>& sum, const Task& task, const Sources& sources,
                                     const Clusters& clusters, const Plan& plan, const Vec3<Reals>& targets,
                                     Mask waiting) {
  const Vec3<Reals> pixels = nearest_pixel(clusters.pyramid.shape, targets);
  while (any(waiting)) {
    const int lane = lowest_bit(ballot(waiting)), side = kSide << plan.cluster_level;
    const auto index = [&](Reals at) { return int(lane_value(at, lane)) / side; };
    const Cell leaf{plan.cluster_level, index(pixels.z), index(pixels.y), index(pixels.x)};
    const Mask inside = waiting & clusters.inside(leaf).holds(pixels);
    ScaledSum<Exponent> own = sum;
    sources.outliers.each_batch(task, clusters.zone(plan, leaf), Zone::nowhere(), kTeam,
                                [&](const Outliers& outliers) { own.add_outliers(outliers, plan, targets); });
    for (Cell cell = leaf; task.rank == 0 && cell.level < clusters.pyramid.levels; cell = cell.parent())
      own.merge(reals(1), clusters.interpolate(task.map, cell, targets));
    sum.scale = inside ? own.scale : sum.scale;
    sum.total = {inside ? own.total.sum : sum.total.sum, inside ? own.total.excess : sum.total.excess};
    waiting &= !inside;
  }
}

// The transpose of the interpolation: moves each cell's targets' weights, at scale 1, to its nodes.
template <class Exponent>
void weigh_clusters(const Device& device, Sources sources, Clusters clusters, Lists<Targets> pulls, Exponent power) {
  launch(device, sources.batch.maps(), clusters.count(), kBatchScratch, [=] __device__(Task task) {
    const int leaf_level = sources.plans[task.map].cluster_level;
    if (leaf_level < 0) return;
    const Sheet sheet = clusters.numbered(task.index);
    const Cell cell = sheet.cell;
    if (cell.level < leaf_level || !clusters.occupied[clusters.number(task.map, cell)]) return;
    CompensatedSum totals[kSheetNodes];
    pulls.each_batch(task, clusters.inside(cell), Zone::nowhere(), 1, [&](const Targets& targets) {
      each_span(0, targets.points.count, [&](Span at) {
        const Vec3<Reals> points = targets.points.load_span(at);
        const Reals scale = load(targets.scales, at), share = at.active() ? clusters.weight(sheet, points.z) : reals(0);
        const Reals weight = load(targets.weights, at) * scale * power(scale) * share;
        const Reals y = at.active() ? Clusters::local(cell, cell.y, points.y) : reals(0);
        const Reals x = at.active() ? Clusters::local(cell, cell.x, points.x) : reals(0);
        Reals columns[kClusterSide];
        GEOSKEL_UNROLL
        for (int j = 0; j < kClusterSide; ++j) columns[j] = weight * chebyshev_weight(Real(j), x);
        GEOSKEL_UNROLL
        for (int i = 0; i < kClusterSide; ++i) {
          const Reals row = chebyshev_weight(Real(i), y);
          GEOSKEL_UNROLL
          for (int j = 0; j < kClusterSide; ++j) totals[i * kClusterSide + j].add(row * columns[j]);
        }
      });
    });
    GEOSKEL_UNROLL
    for (int node = 0; node < kSheetNodes; ++node)
      store_once(clusters.values + task.flat * kSheetNodes + node, lane_sum(totals[node].sum));
  });
}

// The targets' pull on a group of outliers.
template <class Exponent>
__device__ inline Reals pull_of_clusters(const Task& task, const Clusters& clusters, const Lists<Targets>& pulls,
                                         const Plan& plan, const Vec3<Reals>& position, Mask active, Reals p, Reals s,
                                         Exponent power) {
  CompensatedSum total;
  const auto far = [&](Cell cell) {
    if (!clusters.occupied[clusters.number(task.map, cell)]) return;
    const Real* weights = clusters.of(task.map, cell);
    for (int z = 0; z < clusters.sheets(); ++z) {
      Reals pull{};
      for (int i = 0; i < kClusterSide; ++i) {
        GEOSKEL_UNROLL
        for (int j = 0; j < kClusterSide; ++j) {
          const Reals d = plan.distance(position, clusters.node({cell, z}, Real(i), Real(j)));
          pull += pull_of_target(1, *weights++, d, p, s, power);
        }
      }
      total.add(pull);
    }
  };
  const auto near = [&](Cell cell) {
    if (!clusters.occupied[clusters.number(task.map, cell)]) return;
    pulls.each_batch(task, clusters.inside(cell), Zone::nowhere(), 1,
                     [&](const Targets& targets) { total.add(pull_of_targets(targets, plan, position, p, s, power)); });
  };
  const auto is_near = [&](Cell cell) { return any(active & clusters.zone(plan, cell).holds(position)); };
  clusters.pyramid.walk(clusters.pyramid.levels - 1, plan.cluster_level, is_near, far, near);
  return total.sum;
}

}  // namespace GEOSKEL_KERNELS
