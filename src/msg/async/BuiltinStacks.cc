#include "msg/async/Stack.h"
#include "msg/async/posix/PosixStack.h"
#include "msg/async/rdma/RdmaStack.h"
#include "msg/async/select/AutoStack.h"
#include "msg/async/shm/ShmStack.h"
#if MSGR_WITH_URING
#include "msg/async/uring/UringStack.h"
#endif

namespace msgr {
namespace {

/// The factory of a stack that this build lacks. Under `async+auto` that is no mistake to mend.
[[maybe_unused]] StackFactory left_out(const std::string& type, const std::string& feature,
                                       const std::string& build_option, bool under_auto) {
  const std::string fact = "this msgr was built without " + feature;
  const std::string excuse = under_auto
                                 ? fact
                                 : "ms_type is " + type + ", but " + fact + "; rebuild it with -D" +
                                       build_option + "=ON, or use async+posix";
  return [excuse](const StackContext&) { return Error(Errc::not_supported, excuse); };
}

std::map<std::string, StackFactory> transports([[maybe_unused]] bool under_auto) {
  return {
      {"async+posix", make_posix_stack},
      {"async+shm", make_shm_stack},
#if MSGR_WITH_RDMA
      {"async+rdma", make_rdma_stack},
#else
      {"async+rdma", left_out("async+rdma", "RDMA", "WITH_RDMA", under_auto)},
#endif
#if MSGR_WITH_URING
      {"async+uring", make_uring_stack},
#else
      {"async+uring", left_out("async+uring", "io_uring", "WITH_URING", under_auto)},
#endif
  };
}

}  // namespace

std::map<std::string, StackFactory> builtin_stacks() {
  std::map<std::string, StackFactory> stacks = transports(false);
  stacks["async+auto"] = [](StackContext context) {
    // In its list a built-in name means the built-in stack, even if the application replaced that.
    for (auto& [type, factory] : transports(true)) {
      context.stacks[type] = std::move(factory);
    }
    return make_auto_stack(context);
  };
  return stacks;
}

}  // namespace msgr
