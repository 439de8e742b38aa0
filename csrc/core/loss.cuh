// What all losses share. A loss computes its value and its gradient together, while the data is in cache, so the
// backward pass only scales that gradient, and nothing else outlives the call.
#pragma once

#include "core/prediction.cuh"
#include "primitives/reductions.cuh"

namespace GEOSKEL_KERNELS {

// Adds up the parts of the value, of which each term has a fixed number for each map.
struct AddUp {
  static constexpr int kMostTerms = 4;

  Batch batch;
  Real *values, *reduced;  // `reduced` is null if `values` is the result
  Real* parts[kMostTerms];
  int parts_per_map[kMostTerms];
  int terms = 0;

  Tasks tasks() const { return {0}; }
  __device__ void operator()(const Task&) const {}

  __device__ void finish(const Task& task) const {
    const Map map = batch.map(task.map);
    const bool is_faulty = *map.faults;
    Reals sums{};
    GEOSKEL_NO_UNROLL
    for (int i = 0; i < terms; ++i)
      sums += share_of_sum(parts[i] + task.map * parts_per_map[i], parts_per_map[i], task.member);
    const Real value = lane_sum(fold_team<Add>(task, sums));
    if (is_faulty && map.gradient)
      each_span(0, map.pixels, task.member, [&](Span at) { store(map.gradient, at, reals(kNaN)); });
    if (task.member.rank != 0) return;

    const int maps = int(batch.maps());
    store_once(values + task.map, is_faulty ? kNaN : value * map.info.weight);
    if (reduced && is_last_to_arrive(batch.labels.arrivals + maps, maps))
      store_once(reduced, lane_sum(share_of_sum(values, maps)) * batch.share);
  }
};

class Loss {
 public:
  // Reads the labels. The first launch after it must include `summarise()`.
  explicit Loss(const LossCall& call);

  const Labels& labels() const { return total_.batch.labels; }
  Summarise summarise() const { return {labels()}; }

  // Each term asks once: the first writes the gradient and later ones add to it.
  Batch begin_term() {
    const Batch batch = total_.batch;
    total_.batch.accumulates = batch.gradient != nullptr;
    return batch;
  }

  // Where task `flat` of a kernel with this many tasks for each map puts its part of the value.
  Real* parts(int per_map) {
    total_.parts_per_map[total_.terms] = per_map;
    return total_.parts[total_.terms++] = work.take<Real>(queue.maps * per_map);
  }

  // Each term's last launch ends with it, and so leaves the value of the terms so far.
  const AddUp& add_up() const { return total_; }

  const LossCall& call;
  Workspace work;
  Queue queue;

 private:
  AddUp total_;
};

// Calls add_terms(loss).
template <class AddTerms>
void compute_loss(const LossCall& call, AddTerms add_terms) {
  Loss loss(call);
  add_terms(loss);
  raise_faults(loss.labels().faults, call.layout);
}

}  // namespace GEOSKEL_KERNELS
