// The cells that stand in for far pixels. Level 0 has the tiles, and each further level has cells twice as wide. A cell
// holds kTerms coefficients at each of its Gauss-Legendre nodes, in the order [z][x][y][term].
#pragma once

#include "weighted_hausdorff/tiles.cuh"
#include "weighted_hausdorff/zone.cuh"

namespace GEOSKEL_KERNELS {

constexpr int kNodes = 5;  // along each axis
constexpr int kTerms = 8;
constexpr int kNodeLine = kNodes * kTerms, kNodePlane = kNodes * kNodeLine;

// In [-1, 1], for i from 0 to 4.
template <class V>
__host__ __device__ inline V node_position(V i) {
  constexpr double kInner = 0.5384693101056831, kOuter = 0.9061798459386640;
  constexpr Real kCubic = Real((kOuter - 2 * kInner) / 6), kLinear = Real(kInner) - kCubic;
  return (i - 2) * (kLinear + kCubic * (i - 2) * (i - 2));
}

// The Lagrange polynomials of the nodes, at a tile's pixels and at the nodes of a cell's two halves.
struct Interpolation {
  Real at_pixels[kNodes][kSide];
  Real at_children[2][kNodes][kNodes];

  static const Interpolation& get() {
    static const Interpolation table;
    return table;
  }

 private:
  Interpolation() {
    for (int i = 0; i < kNodes; ++i) {
      for (int x = 0; x < kSide; ++x) at_pixels[i][x] = lagrange(i, (2 * x + 1.0) / kSide - 1);
      for (int half = 0; half < 2; ++half)
        for (int j = 0; j < kNodes; ++j)
          at_children[half][i][j] = lagrange(i, half - 0.5 + node_position(double(j)) / 2);
    }
  }

  static Real lagrange(int i, double x) {
    double product = 1;
    for (int j = 0; j < kNodes; ++j)
      if (j != i) product *= (x - node_position(double(j))) / (node_position(double(i)) - node_position(double(j)));
    return Real(product);
  }
};

// Applies a matrix along one axis: out[o][i][r] = the sum over j of weight(i, j) * in[o][j][r], for r below `inner`.
template <class Weight>
__device__ inline void contract(Real* out, const Real* in, int outer, int rows, int columns, int inner, Weight weight,
                                bool accumulates = false) {
  sync_lanes();
  for (int o = 0; o < outer; ++o)
    for (int i = 0; i < rows; ++i)
      each_span(0, inner, [&](Span at) {
        Real* to = out + (o * rows + i) * inner;
        Reals sum = accumulates ? load(to, at) : reals(0);
        for (int j = 0; j < columns; ++j) sum += weight(i, j) * load(in + (o * columns + j) * inner, at);
        store(to, at, sum);
      });
  sync_lanes();
}

struct Cell {
  int level, z, y, x;

  __device__ Real half_side() const { return Real(kSide / 2 << level); }
  __device__ Vec3<int> corner() const { return {z * kSide << level, y * kSide << level, x * kSide << level}; }
  __device__ Real middle(int index) const { return Real(2 * index + 1) * half_side() - Real(0.5); }

  // `radius` is in half sides. They are powers of two, so all kernels draw the border in the same place, whether or not
  // they fuse the multiplication.
  __device__ Zone zone(Vec3<Real> radius) const {
    return Zone::around({middle(z), middle(y), middle(x)},
                        {radius.z * half_side(), radius.y * half_side(), radius.x * half_side()});
  }

  __device__ Cell parent() const { return {level + 1, z / 2, y / 2, x / 2}; }
  __device__ int rank() const { return (z & 1) << 2 | (y & 1) << 1 | (x & 1); }  // among its siblings
  __device__ Cell child(int rank) const {
    return {level - 1, 2 * z + (rank >> 2), 2 * y + (rank >> 1 & 1), 2 * x + (rank & 1)};
  }
};

struct Pyramid {
  Shape shape;
  int levels = 0;
  int64_t cells = 0;  // of all levels of one map
  Real* coefficients = nullptr;

  __host__ __device__ int node_planes() const { return shape.is_deep() ? kNodes : 1; }
  __host__ __device__ int cell_size() const { return node_planes() * kNodePlane; }
  __host__ __device__ int children() const { return shape.is_deep() ? 8 : 4; }

  __host__ __device__ static int along(int size, int level) { return ((size - 1) / kSide >> level) + 1; }
  __host__ __device__ int count(int level) const {
    return along(shape.depth, level) * along(shape.height, level) * along(shape.width, level);
  }

  __device__ Cell numbered(int level, int index) const {
    const int across = along(shape.width, level), down = along(shape.height, level), row = index / across;
    return {level, row / down, row % down, index % across};
  }

  __device__ bool holds(Cell cell) const {
    return cell.z < along(shape.depth, cell.level) && cell.y < along(shape.height, cell.level) &&
           cell.x < along(shape.width, cell.level);
  }

  // Among the cells of all levels, the lowest first.
  __device__ int number(Cell cell) const {
    int index = (cell.z * along(shape.height, cell.level) + cell.y) * along(shape.width, cell.level) + cell.x;
    for (int level = 0; level < cell.level; ++level) index += count(level);
    return index;
  }

  __device__ Cell numbered(int index) const {
    int level = 0;
    while (index >= count(level)) index -= count(level++);
    return numbered(level, index);
  }

  __device__ Real* of(int64_t map, Cell cell) const {
    return coefficients + (map * cells + number(cell)) * cell_size();
  }

  // Covers the map with cells, splitting those that are near, from level `top` down to level `leaf`.
  template <class IsNear, class Far, class Near>
  __device__ void walk(int top, int leaf, IsNear is_near, Far far, Near near) const {
    for (int root = 0; root < count(top); ++root) {
      for (Cell cell = numbered(top, root);; cell = cell.parent().child(cell.rank() + 1)) {
        bool is_close = false;
        while (holds(cell) && (is_close = is_near(cell)) && cell.level > leaf) cell = cell.child(0);
        if (holds(cell)) is_close ? near(cell) : far(cell);
        while (cell.level < top && cell.rank() == children() - 1) cell = cell.parent();
        if (cell.level == top) break;
      }
    }
  }

  // Where the nodes are, by their numbers along each axis.
  template <class V>
  __device__ Vec3<V> node(Cell cell, V z, V y, V x) const {
    const auto place = [&](int index, V i) { return cell.middle(index) + cell.half_side() * node_position(i); };
    return {shape.is_deep() ? place(cell.z, z) : V{}, place(cell.y, y), place(cell.x, x)};
  }

  // Adds `from`, moved between a child's nodes and its parent's, to `to`. Needs scratch for two cells.
  __device__ void transfer(Real* to, const Real* from, Cell child, bool is_upward, bool accumulates,
                           const Interpolation& interpolation, Real* scratch) const {
    const auto matrix = [&](int index) {
      const auto& half = interpolation.at_children[index & 1];
      return [&half, is_upward](int i, int j) { return is_upward ? half[i][j] : half[j][i]; };
    };
    Real* between = scratch + cell_size();
    if (shape.is_deep()) contract(scratch, from, 1, kNodes, kNodes, kNodePlane, matrix(child.z)), from = scratch;
    contract(between, from, node_planes() * kNodes, kNodes, kNodes, kTerms, matrix(child.y));
    contract(to, between, node_planes(), kNodes, kNodes, kNodeLine, matrix(child.x), accumulates);
  }
};

}  // namespace GEOSKEL_KERNELS
