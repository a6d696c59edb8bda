# Puts the styles and SCRIPTS of the folder PAGE into its page.html, and writes that as page.cpp.

file(READ ${PAGE}/page.html html)
file(READ ${PAGE}/page.css style)
set(script "")
foreach(file IN LISTS SCRIPTS)
  file(READ ${file} part)
  string(APPEND script "${part}")
endforeach()
string(REPLACE "{{style}}" "${style}" html "${html}")
string(REPLACE "{{script}}" "${script}" html "${html}")

# As numbers, since compilers limit the length of a string literal.
string(HEX "${html}" bytes)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE page.cpp "#include \"packrun/view/report.h\"

std::string_view packrun::view::page_template() {
  static constexpr unsigned char kBytes[] = {${bytes}};
  return {reinterpret_cast<const char*>(kBytes), sizeof kBytes};
}
")
