// One number for each tile and each block of each map. Counts of pixels say where each tile's part of a list begins.
#pragma once

#include "primitives/points.cuh"
#include "primitives/reductions.cuh"
#include "primitives/tiles.cuh"

namespace GEOSKEL_KERNELS {

// One kernel's tasks are the tiles, and fill `tiles`. Its `finish` calls fold_blocks.
struct Survey {
  Real *tiles = nullptr, *blocks = nullptr;

  Survey() = default;
  Survey(Workspace& work, int64_t maps, const Tiling& tiling)
      : tiles(work.take<Real>(maps * tiling.tile_count())), blocks(work.take<Real>(maps * tiling.block_count())) {}

  template <class Fold>
  __device__ void fold_blocks(const Task& task, const Tiling& tiling) const {
    for (int block = task.member.rank; block < tiling.block_count(); block += task.member.count) {
      const int64_t number = task.map * tiling.block_count() + block;
      Reals folded = reals(Fold::kNone);
      each_fetched<2>(
          0, tiling.block_tiles, [&](Span at) { return load(tiles + number * tiling.block_tiles, at); },
          [&](Span at, Reals value) { folded = at.active() ? Fold::pair(folded, value) : folded; });
      store_once(blocks + number, Fold::lanes(folded));
    }
  }

  // For a survey of counts, and a task for each tile. Calls list(points), to append the tile's pixels, if it has any.
  template <class List>
  __device__ void list_tile(const Task& task, const Tiling& tiling, const PointLists& lists, List list) const {
    const int own = int(tiles[task.flat]), slot = task.index % kBlockTiles;
    const bool is_last = task.index == tiling.tile_count() - 1;
    if (own == 0 && !is_last) return;
    Ints earlier{};
    const auto add = [&](const Real* counts, int size) {
      each_fetched<2>(
          0, size, [&](Span at) { return load(counts, at); }, [&](Span, Reals some) { earlier += convert<Int>(some); });
    };
    add(blocks + task.map * tiling.block_count(), task.index / kBlockTiles);
    add(tiles + task.flat - slot, slot);
    Points points = lists.starting(task.map, lane_sum(earlier));
    if (is_last) store_once(lists.counts + task.map, points.count + own);
    if (own > 0) list(points);
  }
};

}  // namespace GEOSKEL_KERNELS
