#pragma once

#include <map>
#include <string>

#include "common/base/text.h"
#include "mlstack/v1/diagnosis.pb.h"
#include "mlstack/v1/rules.pb.h"

namespace mlstack {

// What fills the braces of a command. Each value is shell code already.
using Blanks = std::map<std::string, std::string>;

// Quoted only if it needs to be, since people read these commands.
std::string ShellWord(const std::string& text);
std::string ShellWords(const Strings& words);

// Gathers what an examination finds, in the catalog's words and with this distro's commands.
class Notebook {
 public:
  // What is examined: a stack, a venv over one, or anything else. The cures differ.
  enum class Setting : uint8_t { kOther, kStack, kVenv };

  explicit Notebook(const v1::Rules& rules) : rules_(rules) {}

  void SetSetting(Setting setting) { setting_ = setting; }
  // The text with its braces filled.
  std::string Expand(string_view text) const { return Expand(text, {}, 0); }
  // Replaces the finding's fix and commands.
  void Prescribe(const v1::Cure& cure, const Blanks& blanks, v1::Finding& finding) const;

  v1::Finding Describe(const std::string& diagnosis, const Blanks& blanks) const;
  // One that would come with the same commands as an earlier one only adds its evidence to that.
  v1::Finding& Add(const std::string& diagnosis, string_view evidence, const Blanks& blanks = {});
  void Note(string_view name, string_view value);
  // No problem in itself, but it makes some causes of a failure likelier.
  void AddTrait(const std::string& name, std::string evidence) {
    traits_[name] = std::move(evidence);
  }
  // For every command from now on.
  void Fill(const std::string& blank, std::string code) { blanks_[blank] = std::move(code); }

  const v1::Findings& result() const { return result_; }
  const std::map<std::string, std::string>& traits() const { return traits_; }

 private:
  std::string Expand(string_view text, const Blanks& blanks, int depth) const;

  const v1::Rules& rules_;
  Setting setting_ = Setting::kOther;
  Blanks blanks_;
  std::map<std::string, std::string> traits_;
  v1::Findings result_;
};

void AddMend(v1::Finding& finding, v1::FileFixKind kind, const std::string& path,
             const std::string& line = "");
// Puts a command before the others.
void AddFirstCommand(v1::Finding& finding, const std::string& command);

}  // namespace mlstack
