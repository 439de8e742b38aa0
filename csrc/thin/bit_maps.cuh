// Maps packed into words, so that each lane decides for 30 pixels at once.
#pragma once

#include "primitives/spans.cuh"

namespace GEOSKEL_KERNELS {

constexpr int kWordPixels = 30;  // leaves room to shift left without reaching the sign
constexpr int kWordMask = (1 << kWordPixels) - 1;

// Each word's pixels' neighbours to the east, or to the west.
__device__ inline Ints east_of(const int* words, Span at) {
  return load<Int>(words, at) >> 1 | (load<Int>(words + 1, at) & 1) << (kWordPixels - 1);
}
__device__ inline Ints west_of(const int* words, Span at) {
  return load<Int>(words, at) << 1 | load<Int>(words - 1, at) >> (kWordPixels - 1);
}

// An empty word lies between rows, an empty row above and below each plane, and an empty plane on each side of a
// volume.
struct WordGrid {
  int pitch, rows, planes;
  bool is_volume;

  __host__ __device__ int plane() const { return (rows + 2) * pitch; }
  __host__ __device__ int padded_rows() const { return (planes + 2 * is_volume) * (rows + 2); }
  __host__ __device__ int size() const { return padded_rows() * pitch + 2; }
  __host__ __device__ int row(int z, int y) const { return (z + is_volume) * plane() + (y + 1) * pitch + 1; }
};

// Two buffers for each map, as most steps cannot work in place.
struct BitMaps {
  // A task packs or unpacks so many words of so many rows.
  static constexpr int kTaskWords = kIsGpu ? 8 : 1 << 16, kTaskRows = kIsGpu ? 1 : 32;

  Shape shape;
  WordGrid grid;
  int* buffers;

  BitMaps(Workspace& work, int64_t maps, Shape shape)
      : shape(shape),
        grid{ceil_div(shape.width, kWordPixels) + 1, shape.height, shape.depth, shape.axes == 3},
        buffers(work.take<int>(2 * maps * grid.size())) {}

  __device__ int* words(int64_t map, int buffer) const { return buffers + (2 * map + buffer % 2) * grid.size(); }

  __host__ __device__ int row_groups() const { return ceil_div(grid.padded_rows(), kTaskRows); }
  int row_tasks() const { return row_groups() * ceil_div(grid.pitch, kTaskWords); }

  // Calls body(the row's first word, its first pixel or -1 if it is padding, first word, end word) over a task's part.
  template <class Body>
  __device__ void each_row(const Task& task, Body body) const {
    const int part = task.index / row_groups(), first = (task.index - part * row_groups()) * kTaskRows;
    int z = first / (grid.rows + 2), y = first - z * (grid.rows + 2) - 1;
    z -= grid.is_volume;
    for (int row = first; row < min(first + kTaskRows, grid.padded_rows()); ++row) {
      const bool is_real = z >= 0 && z < grid.planes && y >= 0 && y < grid.rows;
      body(row * grid.pitch + 1, is_real ? (z * shape.height + y) * shape.width : -1, part * kTaskWords,
           min((part + 1) * kTaskWords, grid.pitch));
      if (++y > grid.rows) y = -1, ++z;
    }
  }
};

// Fills both buffers with the pixels whose byte is `on`.
struct PackRows : BitMaps {
  const uint8_t* bytes;
  int on;

  Tasks tasks() const { return {row_tasks()}; }

  __device__ void operator()(const Task& task) const {
    constexpr int kCount = kInFlight<kTaskWords>;
    int *one = words(task.map, 0), *other = words(task.map, 1);
    const auto put = [&](int at, int word) { once([&] { one[at] = other[at] = word; }); };
    if (task.index == 0) put(0, 0), put(grid.size() - 1, 0);
    each_row(task, [&](int row, int pixel, int first, int end) {
      const uint8_t* own = bytes + task.map * shape.pixels() + max(pixel, 0);
      const int width = pixel < 0 ? 0 : shape.width;
      for (int word = first; word < end; word += kCount) {
        Several<uint32_t, kCount> bits{};
        if (!kIsGpu && word * kWordPixels + 32 <= width) {
          bits[0] = bytes_equal_to(own + word * kWordPixels, on);
        } else {
          for (int x = 0, left = min(width - word * kWordPixels, kWordPixels); x < left; x += kLanes) {
            const auto some =
                several<kCount>([&](int i) { return load<Int>(own, span((word + i) * kWordPixels + x, width)); });
            unrolled<kCount>([&](int i) { bits[i] |= ballot(some[i] == on) << x; });
          }
        }
        unrolled<kCount>([&](int i) {
          if (word + i < end) put(row + word + i, int(bits[i] & kWordMask));
        });
      }
    });
  }

  __device__ static uint32_t bytes_equal_to(const uint8_t* bytes, int value) {
    uint32_t bits = 0;
    unrolled<32 / kLanes>([&](int i) { bits |= ballot(load<Int>(bytes, span(i * kLanes)) == value) << i * kLanes; });
    return bits;
  }
};

// Adds each pixel's 4 or 6 nearest neighbours. Within kWordPixels steps, nothing crosses the word between rows.
struct GrowRows : BitMaps {
  int from;

  __host__ __device__ int runs() const { return count_runs(grid.rows * grid.pitch); }
  Tasks tasks() const { return {grid.planes * runs()}; }

  __device__ void operator()(const Task& task) const {
    const int z = task.index / runs();
    const int* in = words(task.map, from) + grid.row(z, 0);
    each_span_of_run(task.index - z * runs(), grid.rows * grid.pitch, [&](Span at) {
      const auto word = [&](int offset) { return load<Int>(in + offset, at); };
      Ints grown = word(0) | east_of(in, at) | west_of(in, at) | word(-grid.pitch) | word(grid.pitch);
      if (grid.is_volume) grown |= word(-grid.plane()) | word(grid.plane());
      store(words(task.map, from + 1) + grid.row(z, 0), at, grown & kWordMask);
    });
  }
};

struct UnpackRows : BitMaps {
  int from;
  uint8_t* bytes;

  Tasks tasks() const { return {row_tasks()}; }

  __device__ void operator()(const Task& task) const {
    constexpr int kCount = kInFlight<kTaskWords>;
    const int* in = words(task.map, from);
    each_row(task, [&](int row, int pixel, int first, int end) {
      if (pixel < 0) return;
      uint8_t* own = bytes + task.map * shape.pixels() + pixel;
      for (int word = first; word < min(end, grid.pitch - 1); word += kCount) {
        const auto bits = several<kCount>([&](int i) { return in[row + min(word + i, end - 1)]; });
        unrolled<kCount>([&](int i) {
          // The CPU writes whole spans, which the next word then overlaps.
          const int left = (word + i) * kWordPixels, right = min(left + (kIsGpu ? kWordPixels : 32), shape.width);
          if (!kIsGpu && !bits[i] && right == left + 32) return void(memset(own + left, 0, 32));
          each_span_quickly(left, right, [&](Span at) { store(own, at, ints(bits[i]) >> (at.index() - left) & 1); });
        });
      }
    });
  }
};

}  // namespace GEOSKEL_KERNELS
