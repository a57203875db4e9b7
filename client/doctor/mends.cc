#include "client/doctor/mends.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <elf.h>
#include <google/protobuf/util/json_util.h>

#include <filesystem>

#include "client/doctor/origins.h"
#include "client/render/terminal.h"
#include "client/user/owner.h"
#include "gpu/elf_file.h"

namespace mlstack {
namespace {

constexpr uint32_t kJournalFormat = 1;
constexpr char kAside[] = ".mlstack-aside";
constexpr char kAddedMark[] = "  # added by mlstack doctor";

Status FlushedReplace(const std::string& path, string_view text, mode_t mode) {
  RETURN_IF_ERROR(MakeDirs(ParentOf(path)));
  RETURN_IF_ERROR(ReplaceFile(path, text, mode));
  ASSIGN_OR_RETURN(const UniqueFd file, Open(path, O_RDONLY));
  return ::fsync(file.get()) == 0 ? absl::OkStatus() : ErrnoError("cannot write ", path);
}

std::string Edited(const std::string& text, const v1::FileFix& mend, bool undo) {
  const bool adds = mend.kind() == v1::FILE_FIX_KIND_ADD_LINE;
  const std::string changed =
      adds ? mend.line() + kAddedMark
           : StrCat(DisabledPrefix({.file = mend.path()}), "mlstack doctor: ", mend.line());
  if (adds && !undo) {
    return absl::StrContains(text, changed)
               ? text
               : StrCat(text, text.empty() || text.back() == '\n' ? "" : "\n", changed, "\n");
  }
  string_view body = text;
  const string_view mark = absl::ConsumePrefix(&body, "\xef\xbb\xbf") ? "\xef\xbb\xbf" : "";
  Strings lines;
  for (const string_view line : absl::StrSplit(body, '\n')) {
    if (undo && !adds && absl::StartsWith(line, changed)) {
      lines.push_back(StrCat(mend.line(), line.substr(changed.size())));
    } else if (absl::StripSuffix(line, "\r") != (undo ? changed : mend.line())) {
      lines.emplace_back(line);
    } else if (!adds) {
      lines.push_back(StrCat(changed, absl::EndsWith(line, "\r") ? "\r" : ""));
    }
  }
  return StrCat(mark, absl::StrJoin(lines, "\n"));
}

Status EditLines(const v1::FileFix& mend, bool undo) {
  // It may be a link into a folder of dotfiles.
  const std::string path = RealPath(mend.path()).value_or(mend.path());
  struct stat info{.st_mode = 0644};
  const bool exists = ::stat(path.c_str(), &info) == 0;
  ASSIGN_OR_RETURN(const std::string before, exists ? ReadFile(path) : "");
  const std::string after = Edited(before, mend, undo);
  if (after == before) {
    if (undo) SayNotice(StrCat(mend.path(), " no longer has that change, and is left as it is"));
    return absl::OkStatus();
  }
  return FlushedReplace(path, after, info.st_mode & 0777U);
}

// The file may be a hard link into uv's or conda's cache, so a copy is changed.
Status SetStackFlag(const std::string& path, bool executable) {
  ASSIGN_OR_RETURN(const ElfFile elf, ReadElf(path));
  if (!elf.stack_flags_at || elf.executable_stack == executable) return absl::OkStatus();
  const std::string copy = path + ".mlstack-new";
  const char flags = executable ? PF_R | PF_W | PF_X : PF_R | PF_W;
  std::error_code error;
  // What lies there may be a link.
  ::unlink(copy.c_str());
  std::filesystem::copy_file(path, copy, error);
  const UniqueFd file(error ? -1 : ::open(copy.c_str(), O_WRONLY | O_CLOEXEC));
  if (!error && file &&
      ::pwrite(file.get(), &flags, 1, static_cast<off_t>(*elf.stack_flags_at)) == 1 &&
      ::fsync(file.get()) == 0 && ::rename(copy.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  const Status failure = SystemError(error ? error.value() : errno, StrCat("cannot change ", path));
  ::unlink(copy.c_str());
  return Status(failure);
}

// It replaces nothing: once a file has been made again, the one aside stays there.
Status Move(const std::string& from, const std::string& to, bool undo) {
  if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0)
    return absl::OkStatus();
  return errno == ENOENT || (undo && errno == EEXIST)
             ? absl::OkStatus()
             : ErrnoError("cannot move ", from, " to ", to);
}

Status MakeChange(const v1::FileFix& mend, bool undo) {
  switch (mend.kind()) {
    case v1::FILE_FIX_KIND_CLEAR_EXECUTABLE_STACK:
      return undo && !Exists(mend.path()) ? absl::OkStatus() : SetStackFlag(mend.path(), undo);
    case v1::FILE_FIX_KIND_MOVE_ASIDE:
      return undo ? Move(mend.path() + kAside, mend.path(), true)
                  : Move(mend.path(), mend.path() + kAside, false);
    default:
      return EditLines(mend, undo);
  }
}

// Root makes a change as the owner of its file.
Status Change(const v1::FileFix& mend, bool undo) {
  const bool aside = undo && mend.kind() == v1::FILE_FIX_KIND_MOVE_ASIDE;
  const PathOwner owner = OwnerOf(aside ? mend.path() + kAside : mend.path());
  // A user might put a link where nothing is now.
  if (owner.missing && !owner.user && (undo || mend.kind() != v1::FILE_FIX_KIND_ADD_LINE)) {
    if (undo) SayNotice(StrCat(mend.path(), " no longer has that change, and is left as it is"));
    return absl::OkStatus();
  }
  return RunAs(owner.user, [&] { return MakeChange(mend, undo); });
}

uint64_t LastBatch(const std::string& journal) {
  uint64_t last = 0;
  for (const std::string& name : ListDir(journal))
    last = std::max(last, ParseUnsigned(absl::StripSuffix(name, ".json")).value_or(0));
  return last;
}

std::string BatchFile(const std::string& journal, uint64_t number) {
  return JoinPath(journal, StrCat(number, ".json"));
}

Status NoteAndApply(const v1::FileFixes& batch, const std::string& journal) {
  v1::FileFixes stored = batch;
  stored.set_format(kJournalFormat);
  std::string text;
  (void)google::protobuf::util::MessageToJsonString(stored, &text);
  RETURN_IF_ERROR(FlushedReplace(BatchFile(journal, LastBatch(journal) + 1), text, 0600));
  for (const v1::FileFix& mend : batch.mends()) {
    RETURN_IF_ERROR(WithHint(Change(mend, false),
                             "`mlstack doctor --undo` takes back what was done before this"));
  }
  return absl::OkStatus();
}

StatusOr<v1::FileFixes> ReadLastBatch(const std::string& journal) {
  const std::string path = BatchFile(journal, LastBatch(journal));
  if (!Exists(path))
    return Failure(Reason::kNotFound, "there is no fix to undo",
                   "`mlstack doctor --fix` makes them");
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  v1::FileFixes batch;
  if (!google::protobuf::util::JsonStringToMessage(text, &batch).ok() ||
      batch.format() != kJournalFormat) {
    return Failure(StrCat(path, " is damaged, or from a newer mlstack"),
                   "upgrade mlstack, or undo by hand what it lists and remove it");
  }
  return batch;
}

Status UndoLastBatch(const std::string& journal) {
  ASSIGN_OR_RETURN(const v1::FileFixes batch, ReadLastBatch(journal));
  for (int left = batch.mends_size(); left > 0; --left) {
    RETURN_IF_ERROR(WithHint(Change(batch.mends(left - 1), true),
                             "mend that, and run `mlstack doctor --undo` again"));
  }
  ::unlink(BatchFile(journal, LastBatch(journal)).c_str());
  return absl::OkStatus();
}

}  // namespace

StatusOr<std::string> JournalFolder() {
  const auto home = GetVariable("HOME");
  if (!home)
    return BadInput("HOME is not set", "set it: changes that can be undone are noted there");
  return JoinPath(GetVariable("XDG_STATE_HOME").value_or(JoinPath(*home, ".local/state")),
                  "mlstack/fixes");
}

std::string MendText(const v1::FileFix& mend) {
  switch (mend.kind()) {
    case v1::FILE_FIX_KIND_DISABLE_LINE:
      return StrCat("in ", mend.path(), ", disable: ", mend.line());
    case v1::FILE_FIX_KIND_ADD_LINE:
      return StrCat("to ", mend.path(), ", add: ", mend.line());
    case v1::FILE_FIX_KIND_CLEAR_EXECUTABLE_STACK:
      return StrCat("in ", mend.path(), ", clear the flag for an executable stack");
    default:
      return StrCat("rename ", mend.path(), " to end in ", kAside);
  }
}

// Whoever can write the journal decides what is undone, so all three act as its owner.
Status ApplyMends(const v1::FileFixes& batch, const std::string& journal) {
  return AsOwnerOf(journal, [&] { return NoteAndApply(batch, journal); });
}

StatusOr<v1::FileFixes> LastMends(const std::string& journal) {
  return AsOwnerOf(journal, [&] { return ReadLastBatch(journal); });
}

Status UndoLastMends(const std::string& journal) {
  return AsOwnerOf(journal, [&] { return UndoLastBatch(journal); });
}

}  // namespace mlstack
