#include "msg/async/rdma/memory/ReceiveQueue.h"

namespace msgr::rdma {

Error ReceiveQueue::post() {
  Slot* slot = pool_.acquire();
  ibv_sge piece{address_of(slot->data), static_cast<uint32_t>(pool_.slot_bytes()),
                slot->region->lkey};
  ibv_recv_wr request{address_of(slot) + 1, nullptr, &piece, 1};
  ibv_recv_wr* refused = nullptr;
  const int number = shared_ != nullptr ? ibv_post_srq_recv(shared_, &request, &refused)
                                        : ibv_post_recv(own_, &request, &refused);
  if (number != 0) {
    pool_.release(slot);
    return device_.error(number, shared_ != nullptr ? "ibv_post_srq_recv" : "ibv_post_recv");
  }
  if (own_ != nullptr) {
    own_slots_.push_back(slot);
  }
  ++posted_;
  return {};
}

Error ReceiveQueue::promise(size_t slots) {
  if (Error error = pool_.reserve(missing(slots))) {
    return error;
  }
  while (missing(slots) > 0) {
    if (Error error = post()) {
      return error;
    }
  }
  promised_ += slots;
  return {};
}

Error ReceiveQueue::recycle(Slot* slot) {
  if (own_ != nullptr) {
    std::erase(own_slots_, slot);
  }
  pool_.release(slot);
  return --posted_ < promised_ ? post() : Error();
}

void ReceiveQueue::release_all() {
  for (Slot* slot : std::exchange(own_slots_, {})) {
    pool_.release(slot);
  }
  posted_ = 0;
}

}  // namespace msgr::rdma
