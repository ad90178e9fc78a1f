target_sources(msgr_objects PRIVATE Arguments.cc IniFile.cc Names.cc Sources.cc)
