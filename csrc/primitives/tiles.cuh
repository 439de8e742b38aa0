// The spatial structure of a map: squares of 16 x 16 pixels, tiles (a square, or 16 stacked in a volume), and blocks of
// 64 tiles. Tiles are numbered along a Z-order curve within their block, so that close numbers lie close together.
#pragma once

#include "primitives/arithmetic.cuh"
#include "primitives/spans.cuh"

namespace GEOSKEL_KERNELS {

constexpr int kSide = 16, kSquare = kSide * kSide, kSquareSpans = kSquare / kLanes;
constexpr int kBlockTiles = 64;

struct Square {
  int z, top, left;
  int origin, pitch, rows, columns;

  __device__ Square(Shape shape, int z, int top, int left)
      : z(z),
        top(top),
        left(left),
        origin((z * shape.height + top) * shape.width + left),
        pitch(shape.width),
        rows(min(shape.height - top, kSide)),
        columns(min(shape.width - left, kSide)) {}

  __host__ __device__ static int count(Shape shape) {
    return shape.depth * ceil_div(shape.height, kSide) * ceil_div(shape.width, kSide);
  }

  __device__ static Square numbered(Shape shape, int index) {
    const int across = ceil_div(shape.width, kSide), down = ceil_div(shape.height, kSide), row = index / across;
    return {shape, row / down, row % down * kSide, index % across * kSide};
  }

  // Calls body(first) for batches of kCount spans, which may run on into inactive ones.
  template <int kCount, class Body>
  __device__ void each_batch(Body body) const {
    const int end = kCount == kSquareSpans ? 1 : spans();
    GEOSKEL_NO_UNROLL
    for (int first = 0; first < end; first += kCount) body(first);
  }

  // The kSquareSpans spans go row by row. Those from spans() on are inactive.
  __device__ int spans() const { return ceil_div(rows * kSide, kLanes); }
  __device__ Span at(int i) const { return window_span<kSide>(origin, pitch, rows, columns, i * kLanes); }

  __device__ Vec3<Reals> position(int i) const {
    const Reals y = convert<Real>(top + (lane_index() >> 4)), x = convert<Real>(left + (lane_index() & (kSide - 1)));
    return {reals(Real(z)), y + Real(i * kLanes / kSide), x + Real(i * kLanes % kSide)};
  }
};

// How far `at` lies outside [first, first + size - 1].
template <class A, class B>
__device__ inline auto gap(A at, B first, int size) {
  return max(max(first - at, at - first - Real(size - 1)), Real(0));
}

struct Tiling {
  Shape shape;
  int block_side;  // in pixels
  Vec3<int> blocks;
  int block_tiles = 1;  // kBlockTiles, unless the first few cover the map

  explicit Tiling(Shape shape) : shape(shape), block_side(kSide * (shape.is_deep() ? 4 : 8)) {
    blocks = {ceil_div(shape.depth, block_side), ceil_div(shape.height, block_side), ceil_div(shape.width, block_side)};
    for (int side = kSide; side < min(shape.longest_side(), block_side); side *= 2)
      block_tiles *= shape.is_deep() ? 8 : 4;
  }

  __host__ __device__ int block_count() const { return blocks.z * blocks.y * blocks.x; }
  __host__ __device__ int tile_count() const { return block_count() * block_tiles; }

  template <class I>
  __device__ Vec3<I> block_corner(I block) const {
    const I row = quotient(block, blocks.x), plane = quotient(row, blocks.y);
    return {plane * block_side, (row - plane * blocks.y) * block_side, (block - row * blocks.x) * block_side};
  }

  // The first pixel of the block's tile number `slot`. Blocks at the edge have tiles beyond the map.
  template <class I>
  __device__ Vec3<I> tile_corner(Vec3<int> block, I slot) const {
    const auto two_bits = [](I bits) { return ((bits & 1) | (bits >> 2 & 2)) * kSide; };
    const auto three_bits = [](I bits) { return ((bits & 1) | (bits >> 1 & 2) | (bits >> 2 & 4)) * kSide; };
    if (shape.is_deep())
      return {block.z + two_bits(slot >> 2), block.y + two_bits(slot >> 1), block.x + two_bits(slot)};
    return {I{}, block.y + three_bits(slot >> 1), block.x + three_bits(slot)};
  }

  __device__ Vec3<int> tile_corner(int tile) const {
    return tile_corner(block_corner(tile / kBlockTiles), tile % kBlockTiles);
  }

  // The number of each pixel's tile.
  __device__ Ints tile_of(Vec3<Ints> pixel) const {
    const auto two_bits = [](Ints at) { return (at >> 4 & 1) | (at >> 2 & 8); };
    const auto three_bits = [](Ints at) { return (at >> 4 & 1) | (at >> 3 & 4) | (at >> 2 & 16); };
    const Ints slot = shape.is_deep() ? two_bits(pixel.z) << 2 | two_bits(pixel.y) << 1 | two_bits(pixel.x)
                                      : three_bits(pixel.y) << 1 | three_bits(pixel.x);
    const Ints row = quotient(pixel.z, block_side) * blocks.y + quotient(pixel.y, block_side);
    return (row * blocks.x + quotient(pixel.x, block_side)) * kBlockTiles + slot;
  }

  __device__ bool holds(Vec3<int> corner) const {
    return corner.z < shape.depth && corner.y < shape.height && corner.x < shape.width;
  }
};

template <class Body>
__device__ inline void each_square_of_tile(Shape shape, Vec3<int> corner, Body body) {
  for (int z = corner.z; z < min(corner.z + kSide, shape.depth); ++z) body(Square(shape, z, corner.y, corner.x));
}

}  // namespace GEOSKEL_KERNELS
