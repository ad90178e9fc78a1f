#include "msg/Devices.h"

namespace msgr {

DeviceReport list_devices() {
  return {.problem = {"this msgr was built without RDMA",
                      "install libibverbs-dev and librdmacm-dev, and build with -DWITH_RDMA=ON"}};
}

}  // namespace msgr
