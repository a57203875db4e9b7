#include "daemon/base/config/toml_reader.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/descriptor.h>

#include <limits>
#include <set>

#include "common/base/json.h"
#include "common/base/text.h"
#include "daemon/base/config/toml_text.h"

namespace mlstack::base {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Trims a one-line string. A multi-line string may be code, and keeps its indentation.
std::string Trimmed(const std::string& text) {
  return absl::StrContains(text, '\n') ? text : std::string(absl::StripAsciiWhitespace(text));
}

// Looks up a map field's entries by key, since reflection presents a map as a list.
class MapEntries {
 public:
  MapEntries(Message& message, const FieldDescriptor* field) : message_(message), field_(field) {
    const auto& reflection = *message.GetReflection();
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      Message* entry = reflection.MutableRepeatedMessage(&message, field, i);
      by_key_[entry->GetReflection()->GetString(*entry, field->message_type()->map_key())] = entry;
    }
  }

  // Returns the entry for `key`, and adds one if there is none.
  Message& At(const std::string& key) {
    Message*& entry = by_key_[key];
    if (entry == nullptr) {
      entry = message_.GetReflection()->AddMessage(&message_, field_);
      entry->GetReflection()->SetString(entry, field_->message_type()->map_key(), key);
    }
    return *entry;
  }

 private:
  Message& message_;
  const FieldDescriptor* field_;
  std::map<std::string, Message*> by_key_;
};

// Which errors a merge ignores.
enum class Skip : uint8_t { kNothing, kUnknownKeys, kAllMisfits };

class Merger {
 public:
  Merger(const std::string& file, Origins& origins, Skip skip)
      : file_(file), origins_(origins), skip_(skip) {}

  Status MergeTable(const toml::table& table, const std::string& prefix, Message& message) {
    const auto& descriptor = *message.GetDescriptor();
    for (const auto& [written, node] : table) {
      const std::string name = absl::StrReplaceAll(Folded(written.data()), {{"-", "_"}});
      const std::string key = Enter(prefix, name, written);
      const FieldDescriptor* field = descriptor.FindFieldByName(name);
      if (field == nullptr) {
        if (skip_ != Skip::kNothing) continue;
        Strings known;
        for (int i = 0; i < descriptor.field_count(); ++i) {
          known.emplace_back(descriptor.field(i)->name());
        }
        return origins_.Error(key, "is not a known key",
                              SuggestOr(name, known, StrCat("the keys here are ", Commas(known))));
      }
      const Status merged = MergeField(node, key, field, message);
      if (skip_ != Skip::kAllMisfits) RETURN_IF_ERROR(merged);
    }
    return absl::OkStatus();
  }

 private:
  std::string Enter(const std::string& prefix, const std::string& name, const toml::key& written) {
    std::string key = prefix.empty() ? name : StrCat(prefix, ".", name);
    origins_.Record(key, StrCat(file_, ":", written.source().begin.line));
    return key;
  }

  Status Wrong(const std::string& key, string_view wanted, string_view example) const {
    return origins_.Error(key, StrCat("must be ", wanted), StrCat("write it like ", example));
  }

  Status MergeField(const toml::node& node, const std::string& key, const FieldDescriptor* field,
                    Message& message) {
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) {
      // Two spellings of a table merge, but a value must not be given twice.
      if (!values_.insert(key).second) {
        return origins_.Error(key, "is set twice", "remove one of the two spellings");
      }
      return field->is_repeated() ? SetList(node, key, field, message)
                                  : SetScalar(node, key, field, message);
    }
    if (field->is_repeated() && !field->is_map()) return AddTables(node, key, field, message);
    const toml::table* table = node.as_table();
    if (table == nullptr) return Wrong(key, "a table", StrCat("[", key, "]"));
    if (!field->is_map()) {
      return MergeTable(*table, key, *message.GetReflection()->MutableMessage(&message, field));
    }
    MapEntries entries(message, field);
    for (const auto& [written, value] : *table) {
      const std::string name = Folded(written.data());
      const std::string entry_key = Enter(key, name, written);
      const Status merged =
          MergeField(value, entry_key, field->message_type()->map_value(), entries.At(name));
      if (skip_ != Skip::kAllMisfits) RETURN_IF_ERROR(merged);
    }
    return absl::OkStatus();
  }

  Status AddTables(const toml::node& node, const std::string& key, const FieldDescriptor* field,
                   Message& message) {
    const toml::array* array = node.as_array();
    if (array == nullptr || !(array->empty() || array->is_array_of_tables()))
      return Wrong(key, "a list of tables", StrCat("[[", key, "]]"));
    for (size_t i = 0; i < array->size(); ++i) {
      RETURN_IF_ERROR(MergeTable(*(*array)[i].as_table(), StrCat(key, ".", i),
                                 *message.GetReflection()->AddMessage(&message, field)));
    }
    return absl::OkStatus();
  }

  Status SetList(const toml::node& node, const std::string& key, const FieldDescriptor* field,
                 Message& message) const {
    const toml::array* array = node.as_array();
    if (array == nullptr || !(array->empty() || array->is_homogeneous(toml::node_type::string))) {
      return Wrong(key, "a list of strings", StrCat(field->name(), R"( = ["a", "b"])"));
    }
    message.GetReflection()->ClearField(&message, field);
    for (const toml::node& element : *array) {
      message.GetReflection()->AddString(&message, field, Trimmed(element.as_string()->get()));
    }
    return absl::OkStatus();
  }

  Status SetScalar(const toml::node& node, const std::string& key, const FieldDescriptor* field,
                   Message& message) const {
    const auto& reflection = *message.GetReflection();
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) {
      if (!node.is_boolean()) return Wrong(key, "true or false", StrCat(field->name(), " = true"));
      reflection.SetBool(&message, field, node.as_boolean()->get());
    } else if (const bool is_wide = field->cpp_type() == FieldDescriptor::CPPTYPE_UINT64;
               is_wide || field->cpp_type() == FieldDescriptor::CPPTYPE_UINT32) {
      const int64_t value = node.is_integer() ? node.as_integer()->get() : -1;
      if (value < 0 || (!is_wide && value > std::numeric_limits<uint32_t>::max())) {
        return Wrong(key, "a whole number, 0 or more", StrCat(field->name(), " = 10"));
      }
      is_wide ? reflection.SetUInt64(&message, field, value)
              : reflection.SetUInt32(&message, field, value);
    } else if (!node.is_string()) {
      return Wrong(key, "a string", "\"this\", in quotes");
    } else if (const std::string& text = node.as_string()->get(); absl::StrContains(text, '\0')) {
      return origins_.Error(key, "holds a NUL character", "remove it");
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_ENUM) {
      return SetWord(Folded(text), key, field, message);
    } else {
      reflection.SetString(&message, field, Trimmed(text));
    }
    return absl::OkStatus();
  }

  Status SetWord(const std::string& word, const std::string& key, const FieldDescriptor* field,
                 Message& message) const {
    Strings words;
    for (int i = 1; i < field->enum_type()->value_count(); ++i) {
      const auto* value = field->enum_type()->value(i);
      if (words.emplace_back(EnumWord(*value)) == word) {
        message.GetReflection()->SetEnum(&message, field, value);
        return absl::OkStatus();
      }
    }
    return origins_.Error(key, StrCat("cannot be \"", word, "\""),
                          StrCat("use one of ", Commas(words)));
  }

  const std::string& file_;
  Origins& origins_;
  const Skip skip_;
  std::set<std::string> values_;
};

StatusOr<toml::table> ParseFile(string_view text, const std::string& file) {
  if (absl::StartsWith(text, "\xff\xfe") || absl::StartsWith(text, "\xfe\xff")) {
    return BadInput(StrCat(file, ":1: the file is in UTF-16, and TOML is UTF-8"),
                    "save it again as UTF-8");
  }
  auto table = ParseToml(text);
  if (table.ok()) return table;
  return BadInput(StrCat(file, ":", table.status().message()), "correct the TOML on that line");
}

}  // namespace

std::string Origins::Of(std::string key) const {
  while (!places_.contains(key) && absl::StrContains(key, '.')) key.resize(key.rfind('.'));
  const std::string* place = Find(places_, key);
  return place != nullptr ? *place : "the defaults";
}

Status Origins::Error(const std::string& key, string_view problem, string_view hint) const {
  return BadInput(StrCat(Of(key), ": `", key, "` ", problem), hint);
}

Status MergeToml(string_view text, const std::string& file, uint32_t newest_format,
                 Message& message, Origins& origins) {
  ASSIGN_OR_RETURN(const toml::table table, ParseFile(text, file));
  if (const auto format = table["format"].value<int64_t>(); format && *format > newest_format) {
    return BadInput(StrCat(file, ":", table["format"].node()->source().begin.line, ": format ",
                           *format, " is newer than this mlstack reads (", newest_format, ")"),
                    "upgrade mlstack");
  }
  return Merger(file, origins, Skip::kNothing).MergeTable(table, "", message);
}

Status MergeKnownToml(string_view text, const std::string& file, Message& message,
                      Origins& origins) {
  ASSIGN_OR_RETURN(const toml::table table, ParseFile(text, file));
  return Merger(file, origins, Skip::kAllMisfits).MergeTable(table, "", message);
}

bool ReadKnownKeys(const toml::table& table, Message& message) {
  const std::string no_file;
  Origins unused;
  return Merger(no_file, unused, Skip::kUnknownKeys).MergeTable(table, "", message).ok();
}

}  // namespace mlstack::base
