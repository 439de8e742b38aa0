// Keeps some freed CPU workspace for the thread's next call. malloc would hand it back to the system, and faulting the
// pages in again takes several times as long as the kernels that use them.
#pragma once

#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include <optional>

#include "kernels.h"

namespace geoskel {

class BlockCache {
 public:
  static BlockCache& of_this_thread() {
    thread_local BlockCache cache;
    return cache;
  }

  ~BlockCache() { clear(); }

  void clear() { shrink_to(0); }

  // The smallest block that is large enough and wastes at most a quarter; of equal ones, the newest.
  std::optional<Block> take(int64_t bytes) {
    auto best = blocks_.end();
    for (auto block = blocks_.begin(); block != blocks_.end(); ++block)
      if (block->bytes >= bytes && (best == blocks_.end() || block->bytes <= best->bytes)) best = block;
    if (best == blocks_.end() || best->bytes - bytes > best->bytes / 4) return std::nullopt;
    const Block block = *best;
    blocks_.erase(best);
    bytes_ -= block.bytes;
    return block;
  }

  void keep(Block block) {
    if (block.bytes > kMostBytes / 2) return release(block);
    blocks_.push_back(block);
    bytes_ += block.bytes;
    shrink_to(kMostBytes);
  }

  static void release(Block block) { aoti_torch_delete_tensor_object(static_cast<AtenTensorHandle>(block.tensor)); }

 private:
  static constexpr int64_t kMostBytes = 64 << 20;
  static constexpr size_t kMostBlocks = 128;

  // Drops the oldest first.
  void shrink_to(int64_t bytes) {
    while (bytes_ > bytes || blocks_.size() > kMostBlocks) {
      bytes_ -= blocks_.front().bytes;
      release(blocks_.front());
      blocks_.erase(blocks_.begin());
    }
  }

  std::vector<Block> blocks_;
  int64_t bytes_ = 0;
};

}  // namespace geoskel
