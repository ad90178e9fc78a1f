target_sources(msgr_objects PRIVATE
  AdminSocket.cc
  JsonText.cc
  PrometheusText.cc
  Snapshot.cc
  SocketFile.cc)
