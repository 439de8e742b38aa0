// Thinning takes as many rounds as the data needs, and the host must not ask. So CUDA makes a fixed number of launches
// over all of each map, and then one team finishes any map that is still changing. The CPU has only that last step.
#ifndef GEOSKEL_FLOAT64

#include "core/labels.cuh"
#include "thin/planes.cuh"
#include "thin/volumes.cuh"

namespace GEOSKEL_KERNELS {

struct ZeroEachMap {
  int* values;

  Tasks tasks() const { return {1}; }
  __device__ void operator()(const Task& task) const { store_once(values + task.map, 0); }
};

}  // namespace GEOSKEL_KERNELS

void geoskel::mark_skeletons(const Device& device, const Layout& layout, const uint8_t* labels, int radius,
                             uint8_t* marked) {
  Workspace work(device);
  const Queue queue{device, layout.maps()};
  const BitMaps bits(work, queue.maps, layout.shape);
  int* last_change = work.take<int>(queue.maps);
  launch(queue, PackRows{bits, labels, kOn}, ZeroEachMap{last_change});
  int buffer =
      bits.grid.is_volume ? thin_volumes(work, queue, bits, last_change) : thin_planes(queue, bits, last_change);
  for (int step = 0; step < radius; ++step) launch(queue, GrowRows{bits, buffer++});
  launch(queue, UnpackRows{bits, buffer, marked});
}

template <>
void geoskel::Kernels<float>::thin(const MaskCall& call, uint8_t* thinned) {
  Workspace work(call.device);
  mark_skeletons(call.device, call.layout, read_mask(work, call).bytes, 0, thinned);
}

#endif
