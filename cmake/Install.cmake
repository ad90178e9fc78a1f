# What `cmake --install` and `cpack` deliver. Whatever is listed here must keep working for good.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Before 1.0, each minor release may change the ABI.
set(abi_version ${PROJECT_VERSION_MAJOR})
if(PROJECT_VERSION_MAJOR EQUAL 0)
  set(abi_version 0.${PROJECT_VERSION_MINOR})
endif()
set_target_properties(msgr PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${abi_version})

get_target_property(library_type msgr TYPE)
string(COMPARE EQUAL ${library_type} STATIC_LIBRARY MSGR_STATIC)
if(NOT MSGR_STATIC)
  target_link_options(msgr PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
  set_property(TARGET msgr APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map)
endif()

option(MSGR_INSTALL "Generate the rules that install msgr" ${PROJECT_IS_TOP_LEVEL})
if(NOT MSGR_INSTALL)
  return()
endif()

# msgr_install_tree(DESTINATION file...): keeps each file's path below src/.
function(msgr_install_tree destination)
  foreach(file IN LISTS ARGN)
    cmake_path(GET file PARENT_PATH folder)
    install(FILES ${PROJECT_SOURCE_DIR}/src/${file} DESTINATION ${destination}/${folder})
  endforeach()
endfunction()

install(TARGETS msgr EXPORT msgr INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
set(headers
  Access Address Asio Buffer Callback Config Connection Devices Dispatcher Encoding Entity Error Export
  Log Message Messenger Monitoring Policy RemoteKey Stats Time TypedMessage Version WorkerPool
  AdminCommand AsioTokens AsioWorker CompletionToken Future
  auth/Auth auth/Keyring ceph/MonitorClient ceph/MonitorHost
  rpc/Call rpc/Channel rpc/Quorum rpc/Responder rpc/Rpc rpc/Stream
  async/Candidate async/Registration async/RemoteMemory async/SocketDelivery async/Stack async/ThreadWorker
  async/LoopWorker async/Worker)
list(TRANSFORM headers REPLACE ".+" "msg/\\0.h")
msgr_install_tree(${CMAKE_INSTALL_INCLUDEDIR} ${headers})

if(TARGET msgr_command)
  if(NOT MSGR_STATIC)
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(msgr_command PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  endif()
  install(TARGETS msgr_command)
endif()

# The contract suites go as sources, since they must be built with their user's GoogleTest.
set(MSGR_CONTRACT_DIR ${CMAKE_INSTALL_DATADIR}/msgr/stack-contract)
file(GLOB contract RELATIVE ${PROJECT_SOURCE_DIR}/src CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/src/test/msgr/stack/contract/*
  ${PROJECT_SOURCE_DIR}/src/test/msgr/support/Environment.*
  ${PROJECT_SOURCE_DIR}/src/test/msgr/support/Pattern.*)
msgr_install_tree(${MSGR_CONTRACT_DIR} ${contract})

set(MSGR_WORKER_CONTRACT_DIR ${CMAKE_INSTALL_DATADIR}/msgr/worker-contract)
file(GLOB contract RELATIVE ${PROJECT_SOURCE_DIR}/src CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/src/test/msgr/worker/contract/*)
msgr_install_tree(${MSGR_WORKER_CONTRACT_DIR} ${contract})

# The CMake package.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/msgr)
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/msgrConfig.cmake.in msgrConfig.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS MSGR_CONTRACT_DIR MSGR_WORKER_CONTRACT_DIR
  NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(msgrConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT msgr NAMESPACE msgr:: FILE msgrTargets.cmake DESTINATION ${package_dir})
install(FILES
  ${PROJECT_BINARY_DIR}/msgrConfig.cmake
  ${PROJECT_BINARY_DIR}/msgrConfigVersion.cmake
  ${CMAKE_CURRENT_LIST_DIR}/modules/FindRDMA.cmake
  ${CMAKE_CURRENT_LIST_DIR}/modules/FindUring.cmake
  DESTINATION ${package_dir})

# A static library leaves its dependencies for the program to link.
set(pkg_config_requires "")
set(debian_depends "")
if(MSGR_STATIC)
  set(pkg_config_requires "fmt libisal libssl libcrypto")
  set(debian_depends "libfmt-dev, libisal-dev, libssl-dev, pkgconf")
  if(WITH_RDMA)
    string(APPEND pkg_config_requires " libibverbs librdmacm libnl-route-3.0 libnl-3.0")
    string(APPEND debian_depends ", libibverbs-dev, librdmacm-dev, libnl-3-dev, libnl-route-3-dev")
  endif()
  if(WITH_URING)
    string(APPEND pkg_config_requires " liburing")
    string(APPEND debian_depends ", liburing-dev")
  endif()
endif()

# The paths are relative to the file, so that the installed tree can be moved.
set(pkg_config_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pkg_config_to_include ${pkg_config_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/msgr.pc.in msgr.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/msgr.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The msgr developers" CACHE STRING "The maintainer of the .deb")
  set(CPACK_PACKAGE_DESCRIPTION "The library, its headers and the msgr command.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "${debian_depends}")
  if(WITH_RDMA)
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ibverbs-providers)
  endif()
  include(CPack)
endif()
