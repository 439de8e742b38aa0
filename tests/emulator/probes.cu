// Runs each of csrc/primitives alone, for test_primitives.py. Built for the emulator only.
#include "primitives/boxes.cuh"
#include "primitives/point_order.cuh"
#include "primitives/run_positions.cuh"
#include "primitives/survey.cuh"

#ifndef GEOSKEL_FLOAT64

namespace GEOSKEL_KERNELS {

constexpr Device kDevice{0, -1, nullptr, 1};

template <class Body>
struct Probe {
  Tasks given;
  Body body;

  Tasks tasks() const { return given; }
  void operator()(const Task& task) const { body(task); }
};

template <class Body, class Finish>
struct FinishingProbe : Probe<Body> {
  Finish last;

  void finish(const Task& task) const { last(task); }
};

template <class Body>
void probe(Tasks tasks, Body body) {
  launch({kDevice, 1}, Probe<Body>{tasks, body});
}

template <class Body, class Finish>
void probe(Tasks tasks, int* arrivals, Body body, Finish finish) {
  launch({kDevice, 1, arrivals}, FinishingProbe<Body, Finish>{{tasks, body}, finish});
}

// `zyx` is three rows of `*count`.
inline PointLists lists_of(float* zyx, int* count) {
  PointLists lists;
  lists.z = zyx, lists.y = zyx + *count, lists.x = zyx + 2 * *count, lists.counts = count, lists.capacity = *count;
  return lists;
}

#pragma GCC visibility push(default)
extern "C" {

void probe_sum(const float* values, int size, int team, float* sum) {
  probe({1, 0, team}, [=](const Task& task) {
    const float total = sum_of(task, values, size);
    if (task.member.rank == 0) store_once(sum, total);
  });
}

void probe_scan(float* rows, int team) {
  probe({1, 0, team}, [=](const Task& task) {
    const Span own = span(task.member.rank * kLanes);
    store(rows, own, fold_members<Largest>(task, load(rows, own), 0, task.member.rank));
  });
}

void probe_powers(float* values, int size, double exponent) {
  with_power<1, 4, 9>(exponent, [&](auto power) {
    probe({1}, [=](const Task&) { each_span(0, size, [&](Span at) { store(values, at, power(load(values, at))); }); });
  });
}

void probe_positions(int depth, int height, int width, float* zyx) {
  const Shape shape{depth, height, width, 3};
  probe({count_runs(shape.pixels())}, [=](const Task& task) {
    const RunPositions positions(shape, task.index);
    each_span_of_run(task.index, shape.pixels(), [&](Span at) {
      const Vec3<Reals> pixel = positions.of(at);
      store(zyx, at, pixel.z), store(zyx + shape.pixels(), at, pixel.y), store(zyx + 2 * shape.pixels(), at, pixel.x);
    });
  });
}

void probe_listing(int depth, int height, int width, const uint8_t* mask, float* zyx, int* count, int* arrivals) {
  const Tiling tiling({depth, height, width, 3});
  Workspace work(kDevice);
  const Survey counts(work, 1, tiling);
  const PointLists lists = lists_of(zyx, count);
  const auto list = [=](int tile, auto use) {
    each_square_of_tile(tiling.shape, tiling.tile_corner(tile), [&](const Square& square) {
      for (int i = 0; i < square.spans(); ++i) use(load<Int>(mask, square.at(i)) != 0, square.position(i));
    });
  };
  const auto count_tile = [=](const Task& task) {
    Reals on{};
    list(task.index, [&](Mask is_on, Vec3<Reals>) { on += ones_where(is_on); });
    store_once(counts.tiles + task.index, lane_sum(on));
  };
  probe({tiling.tile_count()}, arrivals, count_tile, [=](const Task& task) { counts.fold_blocks<Add>(task, tiling); });
  probe({tiling.tile_count()}, [=](const Task& task) {
    counts.list_tile(task, tiling, lists, [&](Points& points) {
      list(task.index, [&](Mask is_on, Vec3<Reals> pixels) { points.append(is_on, pixels); });
    });
  });
}

void probe_order(int depth, int height, int width, float* zyx, int* count) {
  Workspace work(kDevice);
  const PointLists sorted = in_tile_order(work, 1, {depth, height, width, 3}, lists_of(zyx, count));
  for (const float* axis : {sorted.z, sorted.y, sorted.x}) memmove(zyx, axis, *count * sizeof(float)), zyx += *count;
}

void probe_boxes(float* zyx, int* count, const Zone* zone, uint8_t* is_visited) {
  Workspace work(kDevice);
  BoxedLists boxed{lists_of(zyx, count)};
  launch({kDevice, 1}, enclose(work, 1, {1, 1, 1, 3}, boxed));
  probe({1}, [=](const Task&) {
    BoxesInZone boxes(boxed, 0, *zone);
    for (int box; (box = boxes.next()) >= 0;) store_once(is_visited + box, uint8_t(1));
  });
}
}
#pragma GCC visibility pop

}  // namespace GEOSKEL_KERNELS

#endif
