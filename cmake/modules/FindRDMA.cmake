# Finds rdma-core, and defines the imported targets RDMA::headers, RDMA::verbs and RDMA::cm.

find_path(RDMA_VERBS_INCLUDE_DIR infiniband/verbs.h)
find_path(RDMA_CM_INCLUDE_DIR rdma/rdma_cma.h)
find_library(RDMA_VERBS_LIBRARY ibverbs)
find_library(RDMA_CM_LIBRARY rdmacm)
mark_as_advanced(RDMA_VERBS_INCLUDE_DIR RDMA_CM_INCLUDE_DIR RDMA_VERBS_LIBRARY RDMA_CM_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(RDMA
  REQUIRED_VARS RDMA_VERBS_LIBRARY RDMA_CM_LIBRARY RDMA_VERBS_INCLUDE_DIR RDMA_CM_INCLUDE_DIR
  REASON_FAILURE_MESSAGE "Install libibverbs-dev and librdmacm-dev, or pass -DWITH_RDMA=OFF.")

if(RDMA_FOUND AND NOT TARGET RDMA::verbs)
  add_library(RDMA::headers INTERFACE IMPORTED)
  target_include_directories(RDMA::headers INTERFACE
    ${RDMA_VERBS_INCLUDE_DIR} ${RDMA_CM_INCLUDE_DIR})

  add_library(RDMA::verbs UNKNOWN IMPORTED)
  set_target_properties(RDMA::verbs PROPERTIES
    IMPORTED_LOCATION ${RDMA_VERBS_LIBRARY}
    INTERFACE_LINK_LIBRARIES RDMA::headers)

  add_library(RDMA::cm UNKNOWN IMPORTED)
  set_target_properties(RDMA::cm PROPERTIES
    IMPORTED_LOCATION ${RDMA_CM_LIBRARY}
    INTERFACE_LINK_LIBRARIES RDMA::verbs)
endif()
