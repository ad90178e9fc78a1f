# Finds rdma-core and the libnl that it depends on. Defines the imported targets RDMA::headers,
# RDMA::verbs, RDMA::cm and RDMA::netlink.

find_path(RDMA_VERBS_INCLUDE_DIR infiniband/verbs.h)
find_path(RDMA_CM_INCLUDE_DIR rdma/rdma_cma.h)
find_library(RDMA_VERBS_LIBRARY ibverbs)
find_library(RDMA_CM_LIBRARY rdmacm)
find_path(RDMA_NL_INCLUDE_DIR netlink/route/link.h PATH_SUFFIXES libnl3)
find_library(RDMA_NL_LIBRARY nl-3)
find_library(RDMA_NL_ROUTE_LIBRARY nl-route-3)
mark_as_advanced(RDMA_VERBS_INCLUDE_DIR RDMA_CM_INCLUDE_DIR RDMA_VERBS_LIBRARY RDMA_CM_LIBRARY
  RDMA_NL_INCLUDE_DIR RDMA_NL_LIBRARY RDMA_NL_ROUTE_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(RDMA
  REQUIRED_VARS RDMA_VERBS_LIBRARY RDMA_CM_LIBRARY RDMA_VERBS_INCLUDE_DIR RDMA_CM_INCLUDE_DIR
    RDMA_NL_LIBRARY RDMA_NL_ROUTE_LIBRARY RDMA_NL_INCLUDE_DIR
  REASON_FAILURE_MESSAGE
    "Install libibverbs-dev, librdmacm-dev and libnl-route-3-dev, or pass -DWITH_RDMA=OFF.")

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

if(RDMA_FOUND AND NOT TARGET RDMA::netlink)
  add_library(RDMA::netlink UNKNOWN IMPORTED)
  set_target_properties(RDMA::netlink PROPERTIES
    IMPORTED_LOCATION ${RDMA_NL_ROUTE_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${RDMA_NL_INCLUDE_DIR}
    INTERFACE_LINK_LIBRARIES ${RDMA_NL_LIBRARY})
endif()
