// Checks the cache folders and the compiler headers that ROCm's libraries need on first use.

#include <absl/strings/match.h>
#include <sys/statvfs.h>

#include "client/doctor/examination.h"
#include "client/doctor/origins.h"
#include "gpu/file_span.h"
#include "gpu/kernels.h"

namespace mlstack {
namespace {

// Returns the folder if it exists, and otherwise its nearest parent that does.
std::string NearestExisting(std::string folder) {
  while (folder.starts_with('/') && folder != "/" && !Exists(folder)) folder = ParentOf(folder);
  return folder;
}

bool CanWriteIn(const std::string& folder) {
  return ::access(NearestExisting(folder).c_str(), W_OK | X_OK) == 0;
}

void ExamineMiopen(Examination& exam) {
  for (const auto& [variable, usual] : {std::pair{"MIOPEN_USER_DB_PATH", ".config/miopen"},
                                        {"MIOPEN_CUSTOM_CACHE_DIR", ".cache/miopen"}}) {
    if (exam.Variable(variable).empty() && exam.Variable("HOME").empty()) continue;
    const std::string folder = exam.Variable(variable).empty()
                                   ? JoinPath(exam.Variable("HOME"), usual)
                                   : exam.Variable(variable);
    if (!CanWriteIn(folder))
      exam.findings.Add("miopen-cache", StrCat("this user cannot write in ", folder));
    ForEachFile(folder, [&](const std::string& path, string_view name) {
      UniqueFd owner;
      if (!absl::EndsWith(name, ".udb") && !absl::EndsWith(name, ".ukdb")) return;
      const std::string head = OpenSpan(path, owner).value_or(FileSpan()).Read(0, 15);
      const bool writable = ::access(path.c_str(), R_OK | W_OK) == 0;
      if (writable && (head.empty() || head == "SQLite format 3")) return;
      AddFix(exam.findings.Add("miopen-cache",
                               StrCat(path, writable ? " is damaged" : " cannot be written")),
             v1::FILE_FIX_KIND_MOVE_ASIDE, path);
    });
  }
}

// clang takes the headers of the newest GCC that it finds, whether they are installed or not.
void ExamineHeaders(Examination& exam) {
  uint64_t newest = 0;
  bool has_headers = true;
  for (const std::string& triple : ListDir(exam.At("usr/lib/gcc"))) {
    if (!triple.starts_with("x86_64") || absl::StrContains(triple, "mingw")) continue;
    for (const std::string& name : ListDir(exam.At(JoinPath("usr/lib/gcc", triple)))) {
      const std::string folder = exam.At(JoinPath("usr/lib/gcc", triple, name));
      const uint64_t major = ParseUnsigned(name.substr(0, name.find('.'))).value_or(0);
      if (major <= newest || !Exists(JoinPath(folder, "crtbegin.o"))) continue;
      newest = major;
      has_headers = Exists(exam.At(JoinPath("usr/include/c++", name))) ||
                    Exists(JoinPath(folder, StrCat("include/g++-v", major)));
    }
  }
  if (!has_headers)
    exam.findings.Add("miopen-jit-headers", StrCat("the newest GCC is ", newest,
                                                   ", and /usr/include/c++ has no headers for it"));
}

void ExamineMigraphx(Examination& exam) {
  constexpr char kVariable[] = "ORT_MIGRAPHX_MODEL_CACHE_PATH";
  if (!exam.env->packages.contains("onnxruntime-migraphx")) return;
  const std::string folder = exam.Variable(kVariable);
  if (!folder.empty() && Exists(folder) && CanWriteIn(folder)) return;
  v1::Finding& finding = exam.findings.Add(
      "migraphx-cache-path",
      StrCat("onnxruntime-migraphx is installed, and ", kVariable,
             folder.empty() ? " is not set" : " names no folder that this user can write"));
  if (!folder.empty()) return;
  AddFix(finding, v1::FILE_FIX_KIND_ADD_LINE, OwnStartUpFile(exam.variables),
         StrCat("mkdir -p ~/.cache/migraphx; export ", kVariable,
                "=$HOME/.cache/migraphx ORT_MIGRAPHX_CACHE_PATH=$HOME/.cache/migraphx"));
}

void ExamineSpace(Examination& exam, const std::string& folder, uint64_t needed,
                  string_view purpose) {
  struct statvfs disk{};
  if (::statvfs(folder.c_str(), &disk) != 0 || (disk.f_flag & ST_RDONLY) != 0 ||
      disk.f_bavail * disk.f_frsize >= needed)
    return;
  exam.findings.Add(
      "tmp-disk-full",
      StrCat(folder, " has ", FormatBytes(disk.f_bavail * disk.f_frsize), " free, and ", purpose));
}

}  // namespace

void ExamineCaches(Examination& exam) {
  constexpr uint64_t kLargeWheel = uint64_t{3} << 30U;
  constexpr uint64_t kWorkingRoom = uint64_t{256} << 20U;
  if (exam.env->has_rocm_torch()) {
    ExamineMiopen(exam);
    ExamineHeaders(exam);
  }
  ExamineMigraphx(exam);
  const std::string temporary = exam.Variable("TMPDIR").empty() ? "/tmp" : exam.Variable("TMPDIR");
  const bool uses_pip = !exam.over_a_stack && !exam.rules.machine().gpus().empty();
  ExamineSpace(exam, temporary, uses_pip ? kLargeWheel : kWorkingRoom,
               uses_pip ? "pip keeps each wheel there, of which ROCm's are gigabytes"
                        : "kernels are compiled there");
  ExamineSpace(exam, exam.env->prefix, kWorkingRoom, "the environment is there");
}

}  // namespace mlstack
