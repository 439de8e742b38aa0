// The first axis of the distance transform. Each column's sites are packed into bit words, from which any row can read
// its distance to the nearest site of every column in constant time.
#pragma once

#include "core/labels.cuh"

namespace GEOSKEL_KERNELS {

constexpr int kBand = 24;  // rows in a word: few enough to convert to float32 exactly

// The pixels that distances are measured to.
struct Sites {
  Labels labels;
  int label;
  int least_on;  // maps with fewer on pixels are skipped

  __device__ bool skips(const Task& task) const { return least_on > 0 && labels.info[task.map].on < least_on; }
};

struct ColumnGap {
  Reals gap;  // infinite in a column without sites
  Reals site;
};

// A volume's columns run along z and are numbered x * height + y, so that the next pass reads them along y.
struct Columns {
  int bands, count;
  int* words;
  Real *above, *below;  // the nearest site in earlier bands, and in later ones

  __device__ ColumnGap nearest(int64_t map, int row, Span at) const {
    const int64_t origin = (map * bands + row / kBand) * count;
    const int bit = row % kBand;
    Ints word = load<Int>(words + origin, at), up = word & ((2 << bit) - 1), down = word >> bit;
    Reals gap_up = up != 0 ? convert<Real>(bit - highest_bit(up)) : Real(row) - load(above + origin, at);
    Reals gap_down = down != 0 ? convert<Real>(highest_bit(down & -down)) : load(below + origin, at) - Real(row);
    return {min(gap_up, gap_down), gap_up <= gap_down ? Real(row) - gap_up : Real(row) + gap_down};
  }
};

inline Columns pack_columns(Workspace& work, Sites sites) {
  const Labels labels = sites.labels;
  const Shape shape = labels.layout.shape;
  const int64_t maps = labels.layout.maps();
  const int length = shape.is_deep() ? shape.depth : shape.height, rows = shape.is_deep() ? shape.height : 1;
  const int bands = ceil_div(length, kBand), count = rows * shape.width, spans = ceil_div(shape.width, kLanes);
  const int64_t size = maps * bands * count;
  const Columns columns{bands, count, work.take<int>(size), work.take<Real>(size), work.take<Real>(size)};

  launch(work.device, maps, bands * rows * spans, [=] __device__(Task task) {
    if (sites.skips(task)) return;
    const int line = task.index / spans, band = line / rows, row = line % rows;
    const uint8_t* bytes = labels.of(task.map) + band * kBand * count + row * shape.width;
    const Span at = span(task.index % spans * kLanes, shape.width);
    Ints word{};
    for (int bit = min(kBand, length - band * kBand) - 1; bit >= 0; --bit)
      word = load<Int>(bytes + bit * count, at) == sites.label ? word * 2 + 1 : word * 2;
    int* words = columns.words + (task.map * bands + band) * count + row;
    if (rows == 1)
      store(words, at, word);
    else
      store_strided(words, at, rows, convert<int>(word));
  });

  launch(work.device, maps, ceil_div(count, kLanes), [=] __device__(Task task) {
    if (sites.skips(task)) return;
    const Span at = span(task.index * kLanes, count);
    Reals above = reals(-kInfinity), below = reals(kInfinity);
    for (int band = 0, opposite = bands - 1; band < bands; ++band, --opposite) {
      const int64_t upper = (task.map * bands + band) * count, lower = (task.map * bands + opposite) * count;
      Ints word = load<Int>(columns.words + upper, at), last = load<Int>(columns.words + lower, at);
      store(columns.above + upper, at, above);
      store(columns.below + lower, at, below);
      above = word != 0 ? convert<Real>(band * kBand + highest_bit(word)) : above;
      below = last != 0 ? convert<Real>(opposite * kBand + highest_bit(last & -last)) : below;
    }
  });
  return columns;
}

}  // namespace GEOSKEL_KERNELS
