// A cell's multipole or local expansion of the background: kTerms coefficients at each of its Gauss-Legendre nodes, in
// the order [z][x][y][term]. They move between levels by polynomial interpolation, one axis at a time.
#pragma once

#include "weighted_hausdorff/soft_minimum/pyramid.cuh"

namespace GEOSKEL_KERNELS {

constexpr int kNodes = 5;  // along each axis
constexpr int kTerms = 8;
constexpr int kNodeLine = kNodes * kTerms, kNodePlane = kNodes * kNodeLine;
constexpr int kColumnPitch = kNodeLine + 1;  // between a square's columns, which so lie in different banks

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

// Applies a matrix along one axis: out[o][i][r] = the sum over j of weight(i, j) * in[o][j][r], for o below `outer`, i
// below kOut, j below kIn and r below kInner. If the axes are as long, `out` may be `in`.
template <int kOut, int kIn, int kInner, int kOutPitch = kInner, int kInPitch = kInner, class Weight>
__device__ inline void contract(Real* out, const Real* in, int outer, Weight weight, bool accumulates = false) {
  sync_lanes();
  each_span_of_grid<kInner>(outer, [&](auto at) {
    const auto given = several<kIn>([&](int j) { return load(in + j * kInPitch, at(kIn * kInPitch)); });
    auto sums =
        several<kOut>([&](int i) { return accumulates ? load(out + i * kOutPitch, at(kOut * kOutPitch)) : reals(0); });
    unrolled<kOut>([&](int i) {
      unrolled<kIn>([&](int j) { sums[i] += weight(i, j) * given[j]; });
      store(out + i * kOutPitch, at(kOut * kOutPitch), sums[i]);
    });
  });
  sync_lanes();
}

struct Expansions : Pyramid {
  int cells;
  Real* coefficients;  // the moments, and later in their place the local expansions

  Expansions(Workspace& work, int64_t maps, Shape shape, int levels)
      : Pyramid{shape, 0, levels},
        cells(cells_below(levels)),
        coefficients(work.take<Real>(maps * cells * cell_size())) {}

  __host__ __device__ int node_planes() const { return shape.is_deep() ? kNodes : 1; }
  __host__ __device__ int cell_size() const { return node_planes() * kNodePlane; }

  __device__ Real* of(int64_t map, int number) const { return coefficients + (map * cells + number) * cell_size(); }
  __device__ Real* of(int64_t map, Cell cell) const { return of(map, cells_below(cell.level) + index(cell)); }

  // Where the nodes are, by their numbers along each axis.
  template <class V>
  __device__ Vec3<V> node(Cell cell, V z, V y, V x) const {
    const auto place = [&](int index, V i) { return cell.middle(index) + cell.half_side() * node_position(i); };
    return {shape.is_deep() ? place(cell.z, z) : V{}, place(cell.y, y), place(cell.x, x)};
  }

  // Moves an expansion between a child's nodes and its parent's. `between` is scratch for one cell, and may be `to` if
  // that is not added to.
  template <bool kUpward>
  GEOSKEL_OUT_OF_LINE __device__ void transfer(Real* to, const Real* from, Cell child,
                                               const Interpolation& interpolation, Real* between,
                                               bool accumulates = false) const {
    const auto matrix = [&](int index) {
      const auto& half = interpolation.at_children[index & 1];
      return [&half](int i, int j) { return kUpward ? half[i][j] : half[j][i]; };
    };
    contract<kNodes, kNodes, kTerms>(between, from, node_planes() * kNodes, matrix(child.y));
    if (shape.is_deep()) contract<kNodes, kNodes, kNodePlane>(between, between, 1, matrix(child.z));
    contract<kNodes, kNodes, kNodeLine>(to, between, node_planes(), matrix(child.x), accumulates);
  }
};

}  // namespace GEOSKEL_KERNELS
