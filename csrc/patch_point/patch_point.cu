// In each patch, how far the confident probabilities' sum is from the number of target pixels.
#include "geoskeleton/terms.cuh"

namespace GEOSKEL_KERNELS {

// A task takes a strip of patches that lie side by side, so that small patches fill the lanes too.
struct PatchStrips {
  Shape shape;
  int patch, width;
  Vec3<int> counts;

  PatchStrips(Shape shape, int64_t patch_size) : shape(shape) {
    constexpr int kLeastWidth = kIsGpu ? 32 : 512;
    patch = int(min(patch_size, int64_t(shape.longest_side())));
    width = min(max(kLeastWidth / patch, 1) * patch, shape.width);
    counts = {ceil_div(shape.depth, patch), ceil_div(shape.height, patch), ceil_div(shape.width, width)};
  }

  int count() const { return counts.z * counts.y * counts.x; }

  __device__ Vec3<int> corner(int strip) const {
    const int row = strip / counts.x, plane = shape.is_deep() ? row / counts.y : 0;
    return {plane * patch, (row - plane * counts.y) * patch, (strip - row * counts.x) * width};
  }

  // Calls body(span, pixels, fetch(span)) down the strip's `columns`.
  template <class Fetch, class Body>
  __device__ void each_row(const Map& map, Vec3<int> corner, Span columns, Fetch fetch, Body body) const {
    constexpr int kCount = kInFlight<8>;
    const int bottom = min(corner.y + patch, shape.height);
    for (int z = corner.z; z < min(corner.z + patch, shape.depth); ++z) {
      GEOSKEL_NO_UNROLL
      for (int y = corner.y; y < bottom; y += kCount) {
        const Span top = columns + ((z * shape.height + y) * shape.width + corner.x);
        map.read_with<kCount>([&](int i) { return only(top + i * shape.width, ints(y + i) < bottom); }, fetch, body);
      }
    }
  }
};

struct PatchPoint {
  static constexpr int kRegisters = 80;

  Batch batch;
  PatchStrips strips;
  Real weight, threshold;
  Real* parts;

  Tasks tasks() const { return {strips.count(), 3 * strips.width}; }

  __device__ void operator()(const Task& task) const {
    const Map map = batch.map(task.map);
    const Real confident = map.raw_at(threshold);
    const Vec3<int> corner = strips.corner(task.index);
    const int width = min(strips.width, strips.shape.width - corner.x);
    Real *surplus = task.scratch, *signs = surplus + strips.width, *peaks = signs + strips.width;

    const bool clears = map.gradient && !map.accumulates;
    InputCheck check;
    map.specialised([&](const Map& map) {
      each_span_quickly(0, width, [&](Span columns) {
        Reals sum{}, peak = reals(-kInfinity);
        strips.each_row(map, corner, columns, FetchNothing(), [&](Span at, const Pixels& pixels, int) {
          prefetch(map.input.data, at + kLanes, map.input.element_bytes);
          check.see(pixels);
          sum += (pixels.raw > confident ? (pixels.on ? -pixels.rest : pixels.p) : -ones_where(pixels.on));
          peak = max(pixels.raw, peak);
          if (clears) store(map.gradient, at, reals(0));
        });
        store(surplus, columns, sum);
        store(peaks, columns, peak);
      });
    });
    check.report(map);
    sync_lanes();

    Real value = 0;
    for (int left = 0; left < width; left += strips.patch) {
      const int right = min(left + strips.patch, width);
      Real total = 0;
      if (2 * strips.patch > kLanes)
        total = lane_sum(share_of_sum(surplus + left, right - left));
      else
        for (int x = left; x < right; ++x) total += surplus[x];
      value += abs(total);
      each_span(left, right,
                [&](Span column) { store(signs, column, reals(weight * Real((total > 0) - (total < 0)))); });
    }
    store_once(parts + task.flat, weight * value);
    if (!map.gradient) return;

    sync_lanes();
    map.specialised([&](const Map& map) {
      each_span_quickly(0, width, [&](Span columns) {
        if (!any(columns.active() & (load(peaks, columns) > confident))) return;  // as in most of a thin prediction
        const Reals sign = load(signs, columns);
        const auto fetch = [&](Span at) { return map.earlier_gradient(at); };
        strips.each_row(map, corner, columns, fetch, [&](Span at, const Pixels& pixels, Reals earlier) {
          map.write_gradient(at, pixels.raw > confident ? sign * pixels.slope : reals(0), earlier);
        });
      });
    });
  }
};

void add_patch_point(Loss& loss, Real weight, int64_t patch_size, Real threshold) {
  const Batch batch = loss.begin_term();
  const PatchStrips strips(batch.shape(), patch_size);
  const PatchPoint patches{batch, strips, weight, threshold, loss.parts(strips.count())};
  launch_lines(loss.queue, loss.summarise(), patches, loss.add_up());
}

}  // namespace GEOSKEL_KERNELS

template <>
void geoskel::Kernels<geoskel::Real>::patch_point_loss(const LossCall& call, int64_t patch_size, double threshold) {
  compute_loss(call, [&](Loss& loss) { add_patch_point(loss, 1, patch_size, Real(threshold)); });
}
