// The tree of the multipole method. Level 0 has the tiles, and each further level has cells twice as wide.
#pragma once

#include "primitives/tiles.cuh"
#include "primitives/zone.cuh"

namespace GEOSKEL_KERNELS {

struct Cell {
  int level, z, y, x;

  __host__ __device__ Real half_side() const { return Real(kSide / 2 << level); }
  __device__ Vec3<int> corner() const { return {z * kSide << level, y * kSide << level, x * kSide << level}; }
  __device__ Real middle(int index) const { return Real(2 * index + 1) * half_side() - Real(0.5); }

  // `radius` is in half sides. They are powers of two, so all kernels draw the border in the same place, whether or not
  // they fuse the multiplication.
  __device__ Zone zone(Vec3<Real> radius) const {
    return Zone::around({middle(z), middle(y), middle(x)},
                        {radius.z * half_side(), radius.y * half_side(), radius.x * half_side()});
  }

  __device__ Cell parent() const { return {level + 1, z >> 1, y >> 1, x >> 1}; }
  __device__ Cell child(int rank) const {
    return {level - 1, 2 * z + (rank >> 2), 2 * y + (rank >> 1 & 1), 2 * x + (rank & 1)};
  }
};

// The cells from level `bottom` to before `levels`.
struct Pyramid {
  Shape shape;
  int bottom, levels;

  __host__ __device__ static int along(int size, int level) { return ((size - 1) / kSide >> level) + 1; }
  __host__ __device__ int count(int level) const {
    return along(shape.depth, level) * along(shape.height, level) * along(shape.width, level);
  }

  __host__ __device__ int cells_below(int level) const {
    int cells = 0;
    for (int below = bottom; below < level; ++below) cells += count(below);
    return cells;
  }

  __device__ bool holds(Cell cell) const {
    return cell.z < along(shape.depth, cell.level) && cell.y < along(shape.height, cell.level) &&
           cell.x < along(shape.width, cell.level);
  }

  // Within its level.
  __device__ int index(Cell cell) const {
    return (cell.z * along(shape.height, cell.level) + cell.y) * along(shape.width, cell.level) + cell.x;
  }

  __device__ Cell numbered(int level, int index) const {
    const int across = along(shape.width, level), down = along(shape.height, level), row = index / across;
    const int plane = shape.is_deep() ? row / down : 0;
    return {level, plane, row - plane * down, index - row * across};
  }

  // Covers the map with the interaction list of some points: far(cell, its number in the pyramid) for the largest
  // cells, from level `top` down to `leaf`, whose zone holds none of them, and near(cell, number) for the other leaves.
  // The cells are dealt out among a power of two of members.
  template <class Far, class Near>
  __device__ void visit(int top, int leaf, Vec3<Real> radius, const Vec3<Reals>& points, Mask active, Member member,
                        Far far, Near near) const {
    const auto lowest = [&](Reals at) { return lane_min(active ? at : reals(kInfinity)); };
    const Vec3<Real> low{lowest(points.z), lowest(points.y), lowest(points.x)};
    const Vec3<Real> high{-lowest(-points.z), -lowest(-points.y), -lowest(-points.x)};
    const auto is_near = [&](Cell cell) { return any(active & cell.zone(radius).holds(points)); };
    int turn = member.rank;
    for (int level = top; level >= leaf; --level) {
      // The children of all cells whose zone can reach the points' box.
      const Real scale = 1 / Real(kSide << (level + 1));
      const auto range = [&](Real low, Real high, Real radius, int size) {
        const Real cells = Real(along(size, level));
        const auto child = [&](Real at) { return 2 * int(min(max(at, Real(0)), cells)); };
        if (level == top) return Several<int, 2>{0, int(cells)};
        return Several<int, 2>{child((low + Real(0.5)) * scale - radius / 2 + Real(0.48)),
                               min(child((high + Real(0.5)) * scale + radius / 2 + Real(0.52)), int(cells))};
      };
      const auto zs = range(low.z, high.z, radius.z, shape.depth), ys = range(low.y, high.y, radius.y, shape.height);
      const auto xs = range(low.x, high.x, radius.x, shape.width);
      const int below = cells_below(level), columns = xs[1] - xs[0], rows = ys[1] - ys[0];
      const int cells = columns > 0 && rows > 0 ? (zs[1] - zs[0]) * rows * columns : 0;
      for (Cell cell{level, zs[0], ys[0], xs[0] + turn}; turn < cells; turn += member.count, cell.x += member.count) {
        while (cell.x >= xs[1])
          if (cell.x -= columns; ++cell.y == ys[1]) cell.y = ys[0], ++cell.z;
        if (level < top && !is_near(cell.parent())) continue;
        if (!is_near(cell))
          far(cell, below + index(cell));
        else if (level == leaf)
          near(cell, below + index(cell));
      }
      turn -= max(cells, 0);
    }
  }
};

}  // namespace GEOSKEL_KERNELS
