// Builds HTML in which all text is escaped.
#pragma once

#include <string>
#include <vector>

#include "client/render/terminal.h"

namespace mlstack {

// A piece of markup. Converting text to Html escapes the text.
class Html {
 public:
  Html() = default;
  Html(const std::string& text);                       // NOLINT(*-explicit-*)
  Html(const char* text) : Html(std::string(text)) {}  // NOLINT(*-explicit-*)
  static Html Raw(std::string code);

  const std::string& code() const { return code_; }
  bool empty() const { return code_.empty(); }
  Html& operator+=(const Html& more);
  friend Html operator+(Html first, const Html& second) { return first += second; }

 private:
  std::string code_;
};

struct Attribute {
  Attribute(const char* key, Html text) : name(key), value(std::move(text)) {}
  Attribute(const char* key, double number);

  const char* name;
  Html value;
};

Html Tag(const char* name, const std::vector<Attribute>& attributes, const Html& inside = {});
inline Html Plain(const char* name, const Html& inside) { return Tag(name, {}, inside); }
// The first row is the heading. A cell that is a verdict's word is coloured.
Html TableOf(const Table& rows);

}  // namespace mlstack
