# Writes to OUTPUT the function FUNCTION of HEADER: a table of the text files in FILES.
set(rows "")
foreach(path IN LISTS FILES)
  file(READ ${path} text)
  string(APPEND rows "      {\"${path}\", R\"mlstack(${text})mlstack\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"${HEADER}\"

const std::map<absl::string_view, absl::string_view>& mlstack::${FUNCTION}() {
  static const std::map<string_view, string_view> table = {
${rows}  };
  return table;
}
")
