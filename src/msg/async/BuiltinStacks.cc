#include "msg/async/Stack.h"
#include "msg/async/posix/PosixStack.h"
#include "msg/async/rdma/RdmaStack.h"
#include "msg/async/select/AutoStack.h"

namespace msgr {
namespace {

/// `excuse` is the error of `async+rdma` in a build without it.
std::map<std::string, StackFactory> transports([[maybe_unused]] const char* excuse) {
  return {
      {"async+posix", make_posix_stack},
#if MSGR_WITH_RDMA
      {"async+rdma", make_rdma_stack},
#else
      {"async+rdma", [excuse](const StackContext&) { return Error(Errc::not_supported, excuse); }},
#endif
  };
}

}  // namespace

std::map<std::string, StackFactory> builtin_stacks() {
  std::map<std::string, StackFactory> stacks = transports(
      "ms_type is async+rdma, but this msgr was built without RDMA; rebuild it with "
      "-DWITH_RDMA=ON, or use async+posix");
  stacks["async+auto"] = [](StackContext context) {
    // In its list a built-in name means the built-in stack, even if the application replaced that.
    for (auto& [type, factory] : transports("this msgr was built without RDMA")) {
      context.stacks[type] = std::move(factory);
    }
    return make_auto_stack(context);
  };
  return stacks;
}

}  // namespace msgr
