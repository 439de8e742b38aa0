// The exact Euclidean distance transform, one axis at a time.
#pragma once

#include "distance_transform/columns.cuh"
#include "distance_transform/envelope.cuh"

namespace GEOSKEL_KERNELS {

// Heights are kept in squared steps of the axis being solved, so that equal spacings give exact integers. With
// kIndices, the scratch before the envelope's holds each column's site.
template <bool kIndices>
struct Line {
  static int scratch_size(int length) { return Envelope::scratch_size(length) + (kIndices ? length : 0); }

  Real* sites;
  Envelope envelope;

  __device__ Line(const Task& task, const Columns& columns, int row, int first_column, int length, Real ratio)
      : sites(task.scratch), envelope(task.scratch + (kIndices ? length : 0), length, [&](Span at) {
          ColumnGap nearest = columns.nearest(task.map, row, at + first_column);
          if (kIndices) store(task.scratch, at, min(max(nearest.site, Real(0)), Real(1 << 24)));
          return squared(nearest.gap * ratio);
        }) {}

  // The winner's site along the first axis.
  __device__ Ints site(Span at, const Lowest& lowest) const {
    return load<Int>(sites, Scattered{convert<Int>(lowest.winner), at.active() & (lowest.value < kInfinity)});
  }
};

// The results of one map's row. The transform to the off pixels is subtracted from the one to the on pixels.
struct DistanceRow {
  Real* distances;
  int64_t* indices;
  Real step;
  bool subtracts;

  __device__ void write(Span at, Reals squared) const {
    if (subtracts && !any(squared > 0)) return;
    Reals distance = sqrt(squared) * step;
    store(distances, at, subtracts ? load(distances, at) - distance : distance);
  }

  __device__ void write_index(Span at, Reals squared, Ints index) const {
    index = squared < kInfinity ? index : ints(-1);
    store(indices, at, subtracts ? (squared > 0 ? index : load<Int>(indices, at)) : index);
  }
};

struct DistanceMaps : Sites {
  Real* distances;
  int64_t* indices;

  __device__ DistanceRow row(const Task& task) const {
    const int64_t origin = task.flat * labels.layout.shape.width;
    const Real step = labels.faults[task.map] & kBadSpacing ? kNaN : labels.info[task.map].spacing.x;
    return {distances + origin, indices ? indices + origin : nullptr, step, label == kOff};
  }
};

template <bool kIndices>
void solve_plane(const Device& device, Columns columns, DistanceMaps out) {
  const Shape shape = out.labels.layout.shape;
  launch_lines(device, out.labels.layout.maps(), shape.height, Line<kIndices>::scratch_size(shape.width),
               [=] __device__(Task task) {
                 if (out.skips(task)) return;
                 const Vec3<Real> spacing = out.labels.info[task.map].spacing;
                 const Line<kIndices> line(task, columns, task.index, 0, shape.width, spacing.y / spacing.x);
                 const DistanceRow row = out.row(task);
                 line.envelope.each([&](Span at, const Lowest& lowest) {
                   row.write(at, lowest.value);
                   if (kIndices)
                     row.write_index(at, lowest.value,
                                     line.site(at, lowest) * shape.width + convert<Int>(lowest.winner));
                 });
               });
}

template <bool kIndices>
void solve_volume(Workspace& work, Columns columns, DistanceMaps out) {
  const Shape shape = out.labels.layout.shape;
  const int64_t maps = out.labels.layout.maps(), size = maps * shape.pixels();
  Real* heights = out.label == kOn ? out.distances : work.take<Real>(size);
  int* site_rows = kIndices ? work.take<int>(size) : nullptr;

  launch_lines(work.device, maps, shape.depth * shape.width, Line<kIndices>::scratch_size(shape.height),
               [=] __device__(Task task) {
                 if (out.skips(task)) return;
                 const Vec3<Real> spacing = out.labels.info[task.map].spacing;
                 const int z = task.index / shape.width, x = task.index % shape.width;
                 const int64_t origin = task.map * shape.pixels() + z * shape.height * shape.width + x;
                 const Line<kIndices> line(task, columns, z, x * shape.height, shape.height, spacing.z / spacing.y);
                 line.envelope.each([&](Span at, const Lowest& lowest) {
                   store_strided(heights + origin, at, shape.width, lowest.value * squared(spacing.y / spacing.x));
                   if (kIndices)
                     store_strided(site_rows + origin, at, shape.width,
                                   convert<int>(line.site(at, lowest) * shape.height + convert<Int>(lowest.winner)));
                 });
               });

  launch_lines(
      work.device, maps, shape.depth * shape.height, Envelope::scratch_size(shape.width), [=] __device__(Task task) {
        if (out.skips(task)) return;
        const int64_t origin = task.flat * shape.width;
        const Envelope envelope(task.scratch, shape.width, [&](Span at) { return load(heights + origin, at); });
        const DistanceRow row = out.row(task);
        envelope.each([&](Span at, const Lowest& lowest) {
          row.write(at, lowest.value);
          if (!kIndices) return;
          const Ints x = convert<Int>(lowest.winner);
          const Ints site_row = load<Int>(site_rows + origin, Scattered{x, at.active() & (lowest.value < kInfinity)});
          row.write_index(at, lowest.value, site_row * shape.width + x);
        });
      });
}

// Each pixel's distance to the nearest on pixel; if `is_signed`, less its distance to the nearest off pixel.
// Maps with fewer than `least_on` on pixels are left unwritten.
inline void distance_transform(const Device& device, const Labels& labels, bool is_signed, Real* distances,
                               int64_t* indices, int least_on = 0) {
  for (int site = kOn; site >= (is_signed ? kOff : kOn); --site) {
    Workspace work(device);
    const DistanceMaps out{{labels, site, least_on}, distances, indices};
    const Columns columns = pack_columns(work, out);
    if (labels.layout.shape.is_deep())
      indices ? solve_volume<true>(work, columns, out) : solve_volume<false>(work, columns, out);
    else
      indices ? solve_plane<true>(device, columns, out) : solve_plane<false>(device, columns, out);
  }
}

inline Real* distances_to(Workspace& work, const Labels& labels, bool is_signed = false) {
  Real* distances = work.take<Real>(labels.layout.maps() * labels.layout.shape.pixels());
  distance_transform(work.device, labels, is_signed, distances, nullptr);
  return distances;
}

}  // namespace GEOSKEL_KERNELS
