#include "distance_transform/distance_transform.cuh"

#include "distance_transform/envelope.cuh"
#include "primitives/arithmetic.cuh"

namespace GEOSKEL_KERNELS {

// The second axis. Heights are kept in its squared steps, so that equal spacings give exact integers. With kIndices,
// the scratch after the envelope's holds each column's site.
template <bool kIndices>
struct Line {
  static int scratch_size(int length) { return Envelope<kIndices>::scratch_size(length) + (kIndices ? length : 0); }

  Real* sites;
  Envelope<kIndices> envelope;

  __device__ Line(const Task& task, const Columns& columns, int64_t origin, int row, int length, Real ratio)
      : sites(task.scratch + Envelope<kIndices>::scratch_size(length)),
        envelope(
            task.scratch, length, [&](Span at) { return columns.band(origin, at); },
            [&](Span at, const Band& band) {
              const Band::Nearest nearest = band.nearest(row);
              if (kIndices) store(sites, at, min(max(nearest.site, Real(0)), Real(1 << 24)));
              return squared(nearest.gap * ratio);
            }) {}

  // The winner's site along the first axis.
  __device__ Ints site(Span at, const Lowest<kIndices>& lowest) const {
    return load<Int>(sites, Scattered{convert<Int>(lowest.winner), at.active() & (lowest.value < kInfinity)});
  }
};

// The results of one map's row. Those of sign 1 are subtracted from those of sign 0.
struct DistanceRow {
  Real* distances;
  int64_t* indices;
  Real step;
  bool subtracts;

  __device__ void write(Span at, Reals squared) const {
    if (!subtracts) return store(distances, at, sqrt(squared) * step);
    if (any(squared > 0)) store(distances, at, load(distances, at) - sqrt(squared) * step);
  }

  __device__ void write_index(Span at, Reals squared, Ints index) const {
    index = squared < kInfinity ? index : ints(-1);
    store(indices, at, subtracts ? (squared > 0 ? index : load<Int>(indices, at)) : index);
  }
};

struct DistanceMaps {
  static constexpr int kRegisters = 48;

  Columns columns;
  Real* distances;
  int64_t* indices;

  __host__ __device__ Shape shape() const { return columns.labels.layout.shape; }
  __device__ const MapInfo& info(const Task& task) const { return columns.labels.info[task.map]; }
  __device__ bool skips(const Task& task) const { return columns.least_on > 0 && info(task).on < columns.least_on; }

  __device__ DistanceRow row(const Task& task, int sign) const {
    const int64_t origin = task.flat * shape().width;
    const Real step = columns.labels.faults[task.map] & kBadSpacing ? kNaN : info(task).spacing.x;
    return {distances + origin, indices ? indices + origin : nullptr, step, sign == 1};
  }
};

template <bool kIndices>
struct SolveRows : DistanceMaps {
  Tasks tasks() const { return {shape().height, Line<kIndices>::scratch_size(shape().width)}; }

  __device__ void operator()(const Task& task) const {
    if (skips(task)) return;
    const int width = shape().width;
    const Real ratio = info(task).spacing.y / info(task).spacing.x;
    GEOSKEL_NO_UNROLL
    for (int sign = 0; sign < columns.signs; ++sign) {
      const DistanceRow out = row(task, sign);
      const Line<kIndices> line(task, columns, columns.origin(task.map, sign, task.index / kBand), task.index, width,
                                ratio);
      line.envelope.each([&](Span at, const Lowest<kIndices>& lowest) {
        out.write(at, lowest.value);
        if (kIndices) out.write_index(at, lowest.value, line.site(at, lowest) * width + convert<Int>(lowest.winner));
      });
    }
  }
};

// What a volume's second axis leaves for its third, for each sign.
struct VolumeMaps : DistanceMaps {
  Real* heights[2];
  int* site_rows[2];
};

template <bool kIndices>
struct SolveVolumeColumns : VolumeMaps {
  Tasks tasks() const { return {shape().depth * shape().width, Line<kIndices>::scratch_size(shape().height)}; }

  __device__ void operator()(const Task& task) const {
    if (skips(task)) return;
    const int height = shape().height, width = shape().width, z = task.index / width, x = task.index - z * width;
    const Vec3<Real> spacing = info(task).spacing;
    const Real ratio = spacing.z / spacing.y, rescale = squared(spacing.y / spacing.x);
    const int64_t origin = task.map * shape().pixels() + z * height * width + x;
    GEOSKEL_NO_UNROLL
    for (int sign = 0; sign < columns.signs; ++sign) {
      const Line<kIndices> line(task, columns, columns.origin(task.map, sign, z / kBand) + x * height, z, height,
                                ratio);
      line.envelope.each([&](Span at, const Lowest<kIndices>& lowest) {
        store_strided(heights[sign] + origin, at, width, lowest.value * rescale);
        if (kIndices)
          store_strided(site_rows[sign] + origin, at, width,
                        convert<int>(line.site(at, lowest) * height + convert<Int>(lowest.winner)));
      });
    }
  }
};

template <bool kIndices>
struct SolveVolumeRows : VolumeMaps {
  Tasks tasks() const { return {shape().depth * shape().height, Envelope<kIndices>::scratch_size(shape().width)}; }

  __device__ void operator()(const Task& task) const {
    if (skips(task)) return;
    const int width = shape().width;
    const int64_t origin = task.flat * width;
    GEOSKEL_NO_UNROLL
    for (int sign = 0; sign < columns.signs; ++sign) {
      const DistanceRow out = row(task, sign);
      const Real* given = heights[sign] + origin;
      const Envelope<kIndices> envelope(
          task.scratch, width, [&](Span at) { return load(given, at); }, [](Span, Reals height) { return height; });
      envelope.each([&](Span at, const Lowest<kIndices>& lowest) {
        out.write(at, lowest.value);
        if (!kIndices) return;
        const Ints x = convert<Int>(lowest.winner);
        const Ints site_row =
            load<Int>(site_rows[sign] + origin, Scattered{x, at.active() & (lowest.value < kInfinity)});
        out.write_index(at, lowest.value, site_row * width + x);
      });
    }
  }
};

template <bool kIndices>
void solve_lines(const Queue& queue, const DistanceMaps& maps) {
  if (!maps.shape().is_deep()) return launch_lines(queue, SolveRows<kIndices>{maps});
  Workspace work(queue.device);
  const int64_t size = queue.maps * maps.shape().pixels(), second = maps.columns.signs == 2 ? size : 0;
  const VolumeMaps volumes{maps,
                           {maps.distances, work.take<Real>(second)},
                           {work.take<int>(kIndices * size), work.take<int>(kIndices * second)}};
  launch_lines(queue, SolveVolumeColumns<kIndices>{volumes});
  launch_lines(queue, SolveVolumeRows<kIndices>{volumes});
}

void solve_lines(const Device& device, const Columns& columns, Real* distances, int64_t* indices) {
  const Queue queue{device, columns.labels.layout.maps()};
  const DistanceMaps maps{columns, distances, indices};
  indices ? solve_lines<true>(queue, maps) : solve_lines<false>(queue, maps);
}

void distance_transform(const Device& device, const Labels& labels, bool is_signed, Real* distances, int64_t* indices) {
  Workspace work(device);
  const Columns columns(work, labels, is_signed ? 2 : 1);
  launch({device, labels.layout.maps()}, Summarise{labels}, PackColumns{columns});
  solve_lines(device, columns, distances, indices);
}

}  // namespace GEOSKEL_KERNELS

template <>
void geoskel::Kernels<geoskel::Real>::distance_transform(const MaskCall& call, const Spacing& spacing, bool is_signed,
                                                         Real* distances, int64_t* indices) {
  Workspace work(call.device);
  const Labels labels = read_mask(work, call, spacing);
  raise_faults(labels.faults, call.layout);
  GEOSKEL_KERNELS::distance_transform(call.device, labels, is_signed, distances, indices);
}
