#include "core/labels.cuh"

#include "core/dtypes.cuh"

namespace GEOSKEL_KERNELS {

struct LabelCounts {
  Ints on{}, counted{};
  int seen = 0;
};

// A task takes a stretch of a map. It uses no atomics, so that nothing need be zeroed before the first launch.
struct ReadLabels {
  static constexpr int kRegisters = 80;

  Labels labels;
  Array targets, masks, weights;
  Spacing spacings;
  Real ignored;
  int stretch;
  bool is_class_map, is_mask_shared, has_words;

  Tasks tasks() const { return {labels.stretches}; }

  __device__ void operator()(const Task& task) const {
    const Layout& layout = labels.layout;
    const int pixels = layout.shape.pixels(), first = task.index * stretch, end = min(first + stretch, pixels);
    const int64_t sample = layout.sample(task.map), plane = layout.plane(task.map);
    const Array target = targets + (is_class_map ? sample : plane) * pixels;
    const Array mask = masks + (is_mask_shared ? sample : plane) * pixels;
    uint8_t* bytes = labels.of(task.map);
    if (task.index == 0) start_map(task.map);

    LabelCounts counts;
    if (has_words)
      counts = label_words(bytes, first, end, target.data);
    else if (!kIsGpu && target.data && target.dtype == Dtype::kFloat32 && !mask.data && !is_class_map)
      counts = label(bytes, first, end, {target.data, Dtype::kFloat32, 4}, {}, -1);  // a copy without branches
    else
      counts = label(bytes, first, end, target, mask, is_class_map ? layout.channel(task.map) : -1);
    if (!labels.tallies) return;

    const int on = lane_sum(counts.on), counted = has_words ? end - first : lane_sum(counts.counted);
    const auto box = find_box(bytes, first, end, counted);
    once([&] {
      const auto note = [&](int which, int value) { labels.tally(task.map, which)[task.index] = value; };
      note(kOnPixels, on), note(kCountedPixels, counted), note(kSeenValues, counts.seen);
      unrolled<6>([&](int i) { note(kBoxStart + i, box[i]); });
    });
  }

  __device__ void start_map(int64_t map) const {
    const Layout& layout = labels.layout;
    const int axes = layout.shape.axes;
    Vec3<Real> spacing{Real(spacings.shared.z), Real(spacings.shared.y), Real(spacings.shared.x)};
    once([&] {
      labels.faults[map] = labels.arrivals[map] = 0;
      if (map == 0) labels.arrivals[layout.maps()] = 0;
    });
    if (spacings.per_sample.data) {
      Real least = kInfinity, most = 0;
      bool is_valid = true;
      GEOSKEL_NO_UNROLL
      for (int axis = 0; axis < axes; ++axis) {
        const Real step = read_any(spacings.per_sample, layout.sample(map) * axes + axis);
        is_valid &= step >= Real(1e-9) && step <= Real(1e9);
        least = min(step, least), most = max(step, most);
        spacing = {spacing.y, spacing.x, step};
      }
      if (!is_valid || most > least * Real(1e6)) flag(labels.faults + map, kBadSpacing), spacing = {1, 1, 1};
    }
    if (axes == 2) spacing.z = 0;
    store_once(&labels.info[map].spacing, spacing);
    store_once(&labels.info[map].weight,
               weights.data ? read_any(weights, layout.channel(map) - layout.first_channel) : 1);
  }

  // `wanted` is the class that is on, or -1 if any value but zero is.
  __device__ LabelCounts label(uint8_t* bytes, int first, int end, Array target, Array mask, int wanted) const {
    constexpr int kCount = kInFlight<8>;
    LabelCounts counts;
    // Of the counted values. NaN counts as negative.
    Reals least{}, most{}, most_but_255{}, fraction{};
    each_batch_of_spans<kCount>(first, end, [&](auto at) {
      const auto given = target.data ? load_any<kCount>(target, at) : Several<Reals, kCount>{};
      const auto shown = mask.data ? load_any<kCount>(mask, at) : several<kCount>([](int) { return reals(1); });
      unrolled<kCount>([&](int i) {
        const Mask counted = at(i).active() & (given[i] != ignored) & (shown[i] != 0);
        const Ints on = (wanted < 0 ? given[i] != 0 : given[i] == Real(wanted)) ? ints(kOn) : ints(kOff);
        const Ints label = counted ? on : ints(kIgnored);
        store(bytes, at(i), label);
        static_assert(kIgnored == 0 && kOff == 1 && kOn == 2);
        counts.on += label >> 1, counts.counted += (label + 1) >> 1;
        const Reals value = counted ? max(given[i], Real(-1)) : reals(0);
        least = min(value, least), most = max(value, most);
        if (wanted >= 0) fraction = max(value - floor(min(max(value, Real(0)), Real(1 << 30))), fraction);
        if (wanted < 0)
          fraction = max(min(value, 1 - value), fraction),
          most_but_255 = max(value == 255 ? reals(0) : value, most_but_255);
      });
    });
    const auto seen = [](Mask mask, int bit) { return any(mask) ? bit : 0; };
    if (wanted >= 0)
      counts.seen = seen((least < 0) | (most >= Real(labels.layout.channels)), kUnknownClass) |
                    seen((fraction > 0) & (fraction < 1), kFractionalClass);
    else
      counts.seen = seen(least < 0, kNegativeTarget) | seen(fraction > 0, kSoftTarget) |
                    seen(most_but_255 == 1, kSeenOne) | seen(most == 255, kSeen255) |
                    seen(most_but_255 > 1, kSeenOther);
    return counts;
  }

  // The same for a plain mask of bytes, four to a lane.
  __device__ static LabelCounts label_words(uint8_t* bytes, int first, int end, const void* target) {
    using Words = Lanes<uint32_t>;
    constexpr uint32_t kOnes = 0x01010101, kLowBits = 0x7f * kOnes;
    static_assert(kOn == kOff + 1);
    Words on{}, ones{}, highs{}, others{};
    each_fetched<8>(
        first / 4, end / 4, [&](Span at) { return load_raw(static_cast<const uint32_t*>(target), at); },
        [&](Span at, Words word) {
          const Words is_on = (((word & kLowBits) + kLowBits) | word) >> 7 & kOnes;
          store_raw(reinterpret_cast<uint32_t*>(bytes), at, is_on + kOff * kOnes);
          on += is_on * kOnes >> 24;
          // With the high bytes inverted, 0 and 255 become 0, and of the low ones only 1 becomes 1.
          const Words is_high = word >> 7 & kOnes, rest = word ^ ((is_high << 8) - is_high);
          ones |= rest, highs |= is_high, others |= rest & (is_high | ~kOnes);
        });
    const auto seen = [](Words words, int bit) { return any(convert<Int>(words) != 0) ? bit : 0; };
    return {convert<Int>(on), Ints{}, seen(ones, kSeenOne) | seen(highs, kSeen255) | seen(others, kSeenOther)};
  }

  // Around the counted pixels among [first, end), as Tally has it.
  __device__ Several<int, 6> find_box(const uint8_t* bytes, int first, int end, int counted) const {
    const Shape shape = labels.layout.shape;
    Several<int, 6> box{-shape.depth, -shape.height, -shape.width, 0, 0, 0};
    if (counted == 0) return box;
    const int top = first / shape.width, bottom = (end - 1) / shape.width;
    const auto plane_of = [&](int row) { return shape.is_deep() ? row / shape.height : 0; };
    if (counted == end - first) {
      const int front = plane_of(top), back = plane_of(bottom);
      box = {-front, 0, 0, back + 1, shape.height, shape.width};
      if (front == back) box[1] = front * shape.height - top, box[4] = bottom - front * shape.height + 1;
      if (top == bottom) box[2] = top * shape.width - first, box[5] = end - top * shape.width;
      return box;
    }

    sync_lanes();
    Ints lefts = ints(shape.width), rights{};
    for (int row = top; row <= bottom; ++row) {
      const int origin = row * shape.width;
      Mask has_counted{};
      each_fetched<8>(
          max(first - origin, 0), min(end - origin, shape.width),
          [&](Span at) { return load<Int>(bytes + origin, at); },
          [&](Span at, Ints label) {
            lefts = label != kIgnored ? min(lefts, at.index()) : lefts;
            rights = label != kIgnored ? max(rights, at.index() + 1) : rights;
            has_counted |= label != kIgnored;
          });
      if (!any(has_counted)) continue;
      const int z = plane_of(row), y = row - z * shape.height;
      box[0] = max(box[0], -z), box[1] = max(box[1], -y), box[3] = z + 1, box[4] = max(box[4], y + 1);
    }
    box[2] = -lane_min(lefts), box[5] = lane_max(rights);
    return box;
  }
};

Labels read_labels(Workspace& work, const Layout& layout, const Truth& truth, bool is_for_loss) {
  constexpr int kMostStretches = 1024;  // one task adds up their tallies
  const int64_t maps = layout.maps();
  const int pixels = layout.shape.pixels();
  const int stretch = max(ceil_div(count_runs(pixels), kMostStretches), kIsGpu ? 2 : 8) * kRun,
            stretches = ceil_div(pixels, stretch);
  const Labels labels{layout,
                      work.take<uint8_t>(maps * pixels),
                      work.take<MapInfo>(maps),
                      work.take<int>(maps),
                      work.take<int>(maps + 1),
                      work.take<int>(is_for_loss ? maps * kTallies * stretches : 0),
                      stretches};

  const Array target = truth.target;
  const bool may_ignore = is_for_loss && target.data;
  const bool has_words = target.data && target.dtype == Dtype::kUInt8 && !truth.mask.data && !truth.is_class_map &&
                         !(may_ignore && truth.ignore_index >= 0) && (pixels | uintptr_t(target.data)) % 4 == 0;
  launch({work.device, maps}, ReadLabels{labels, target, truth.mask, truth.weight, truth.spacing,
                                         may_ignore ? Real(truth.ignore_index) : kNaN, stretch, truth.is_class_map,
                                         truth.is_mask_shared, has_words});
  return labels;
}

}  // namespace GEOSKEL_KERNELS
