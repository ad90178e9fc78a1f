#include "msg/async/Registration.h"

#include "msg/internal/BufferAccess.h"

namespace msgr {

Buffer Registration::attach(Buffer memory) {
  std::unique_ptr<Registration> registration(new Registration(std::move(memory)));
  auto* storage = new detail::Storage;
  storage->registration = registration.release();
  storage->destroy = [](detail::Storage* self) {
    delete self->registration;
    delete self;
  };
  return BufferAccess::adopt(storage, storage->registration->range());
}

Registration::Pin* Registration::find(const void* domain) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [known, pin] : pins_) {
    if (known == domain) {
      return pin.get();
    }
  }
  return nullptr;
}

Registration::Pin* Registration::add(const void* domain, std::unique_ptr<Pin> pin) {
  {
    const std::lock_guard lock(mutex_);
    pins_.emplace_back(domain, std::move(pin));
  }
  // After a race the loser's pin stays unused until the range goes.
  return find(domain);
}

}  // namespace msgr
