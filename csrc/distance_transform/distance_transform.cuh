// The exact Euclidean distance transform, one axis at a time.
#pragma once

#include "distance_transform/columns.cuh"

namespace GEOSKEL_KERNELS {

// What follows PackColumns. Writes each pixel's distance to the nearest on pixel; with two signs, less its distance to
// the nearest off pixel. `indices` may be null.
void solve_lines(const Device& device, const Columns& columns, Real* distances, int64_t* indices = nullptr);

// Also summarises the labels.
void distance_transform(const Device& device, const Labels& labels, bool is_signed, Real* distances,
                        int64_t* indices = nullptr);

inline Real* distances_to(Workspace& work, const Labels& labels, bool is_signed = false) {
  Real* distances = work.take<Real>(labels.layout.maps() * labels.layout.shape.pixels());
  distance_transform(work.device, labels, is_signed, distances);
  return distances;
}

}  // namespace GEOSKEL_KERNELS
