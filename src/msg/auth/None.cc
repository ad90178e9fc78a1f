// Method none: the dialler states a name, and nobody proves anything.

#include <atomic>

#include "msg/Encoding.h"
#include "msg/auth/AuthName.h"
#include "msg/auth/Methods.h"

namespace msgr {
namespace {

using GlobalIds = std::atomic<uint64_t>;

class NoneDialler final : public ImmediateExchange {
 public:
  explicit NoneDialler(AuthContext context) : context_(std::move(context)) {}

 private:
  AuthStep answer(Bytes /*payload*/, bool peer_done) override {
    if (peer_done) {
      return {.done = true};
    }
    if (std::exchange(asked_, true)) {
      return denied("the peer sent a challenge, which method none does not have");
    }
    const bool to_monitor =
        context_.peer_type == EntityType::mon && context_.own_type != EntityType::mon;
    return {.payload = encode_name_request(
                to_monitor ? RequestForm::to_monitor : RequestForm::to_daemon, context_)};
  }

  AuthContext context_;
  bool asked_ = false;
};

class NoneAcceptor final : public ImmediateExchange {
 public:
  explicit NoneAcceptor(std::shared_ptr<GlobalIds> ids) : ids_(std::move(ids)) {}

 private:
  AuthStep answer(Bytes payload, bool /*peer_done*/) override {
    if (payload.empty()) {  // As Ceph's test programs send.
      return {.done = true};
    }
    Decoder in(payload);
    const auto form = in.read<RequestForm>();
    in.read<uint32_t>();  // The name's type and id, which prove nothing.
    in.read<std::string>();
    auto global_id = in.read<uint64_t>();
    if (in.error() || (form != RequestForm::to_daemon && form != RequestForm::to_monitor)) {
      return denied("the peer's request for method none does not decode");
    }
    if (form == RequestForm::to_monitor && global_id == 0) {
      global_id = ++*ids_;
    }
    return {.done = true, .global_id = global_id};
  }

  std::shared_ptr<GlobalIds> ids_;
};

class NoneMethod final : public AuthMethod {
 public:
  uint32_t id() const override { return kAuthNone; }
  std::string name() const override { return "none"; }
  bool supports_secure_mode() const override { return false; }

  std::unique_ptr<AuthExchange> dial(const AuthContext& context) override {
    return std::make_unique<NoneDialler>(context);
  }
  std::unique_ptr<AuthExchange> accept(const AuthContext& /*context*/) override {
    return std::make_unique<NoneAcceptor>(ids_);
  }

 private:
  std::shared_ptr<GlobalIds> ids_ = std::make_shared<GlobalIds>(0);
};

}  // namespace

std::shared_ptr<AuthMethod> make_none_method() { return std::make_shared<NoneMethod>(); }

}  // namespace msgr
