#include "msg/async/Stack.h"
#include "msg/async/posix/PosixStack.h"
#include "msg/async/rdma/RdmaStack.h"

namespace msgr {

std::map<std::string, StackFactory> builtin_stacks() {
  std::map<std::string, StackFactory> stacks;
  stacks["async+posix"] = make_posix_stack;
#if MSGR_WITH_RDMA
  stacks["async+rdma"] = make_rdma_stack;
  stacks["async+auto"] = make_auto_stack;
#else
  stacks["async+rdma"] = [](const StackContext& /*context*/) {
    return Error(Errc::not_supported,
                 "ms_type is async+rdma, but this msgr was built without RDMA; rebuild it with "
                 "-DWITH_RDMA=ON, or use async+posix");
  };
  stacks["async+auto"] = [](const StackContext& context) {
    return make_posix_fallback(context, "this msgr was built without RDMA");
  };
#endif
  return stacks;
}

}  // namespace msgr
