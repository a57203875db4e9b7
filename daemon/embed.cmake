# Writes the table of daemon/resources.h to OUTPUT, from the text files in FILES.
set(rows "")
foreach(path IN LISTS FILES)
  file(READ ${path} text)
  string(APPEND rows "      {\"${path}\", R\"mlstack(${text})mlstack\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"daemon/resources.h\"

const std::map<absl::string_view, absl::string_view>& mlstack::Resources() {
  static const std::map<string_view, string_view> table = {
${rows}  };
  return table;
}
")
