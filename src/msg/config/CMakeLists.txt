target_sources(msgr_objects PRIVATE Arguments.cc ClusterOptions.cc IniFile.cc Names.cc Sources.cc)
