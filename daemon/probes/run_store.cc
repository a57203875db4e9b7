#include "daemon/probes/run_store.h"

#include <array>

#include "common/base/files.h"
#include "daemon/base/copy_fields.h"
#include "mlstack/internal/stored_replies.pb.h"

namespace mlstack::probes {
namespace {

// Running the first N steps gives schema version N. Never change a released step.
constexpr std::array kRunMigrations = {
    R"sql(
      CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        stack TEXT NOT NULL,
        generation INTEGER NOT NULL,
        diagnostic INTEGER NOT NULL,
        run BLOB NOT NULL);  -- mlstack.stored.Run
      CREATE INDEX runs_by_stack ON runs (stack, diagnostic, id)
    )sql",
};

// The limit is per stack and per kind of run, so that frequent diagnostics push out no benchmark.
constexpr int64_t kRunsKept = 500;
constexpr int64_t kMostBytesRead = 2 << 20;

}  // namespace

StatusOr<base::Sqlite*> RunStore::Connection() {
  const std::lock_guard lock(mutex_);
  if (!sqlite_) {
    ASSIGN_OR_RETURN(sqlite_,
                     base::Sqlite::Open(path_, kRunMigrations,
                                        "move it away and restart the daemon, to start afresh"));
  }
  return sqlite_.get();
}

Status RunStore::Add(const std::string& stack, v1::Run& run) {
  ASSIGN_OR_RETURN(base::Sqlite* const sqlite, Connection());
  const int64_t diagnostic = run.has_level() ? 1 : 0;
  int64_t id = 0;
  RETURN_IF_ERROR(sqlite->Transaction([&]() -> Status {
    RETURN_IF_ERROR(
        sqlite->Run("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?)",
                    {stack, run.generation(), diagnostic,
                     base::Sqlite::Blob{base::Converted<stored::Run>(run).SerializeAsString()}}));
    ASSIGN_OR_RETURN(id, sqlite->Integer("SELECT last_insert_rowid()"));
    return sqlite->Run(
        "DELETE FROM runs WHERE id IN (SELECT id FROM runs WHERE stack = ? AND diagnostic = ? "
        "ORDER BY id DESC LIMIT -1 OFFSET ?)",
        {stack, diagnostic, kRunsKept});
  }));
  run.set_id(id);
  return absl::OkStatus();
}

StatusOr<std::vector<v1::Run>> RunStore::Recent(const std::string& stack, bool diagnostics,
                                                std::optional<uint32_t> generation) {
  std::vector<v1::Run> runs;
  if (!Exists(path_)) return runs;
  ASSIGN_OR_RETURN(base::Sqlite* const sqlite, Connection());
  int64_t bytes = 0;
  RETURN_IF_ERROR(
      sqlite->Run("SELECT id, run FROM runs WHERE stack = ?1 AND diagnostic = ?2 AND (?3 < 0 OR "
                  "generation = ?3) "
                  "ORDER BY id DESC",
                  {stack, int64_t{diagnostics}, generation ? int64_t{*generation} : -1},
                  [&](const base::Sqlite::Row& row) {
                    if (bytes >= kMostBytesRead) return;
                    const std::string blob = row.Bytes(1);
                    bytes += static_cast<int64_t>(blob.size());
                    stored::Run kept;
                    if (!kept.ParseFromString(blob)) return;
                    runs.emplace_back(base::Converted<v1::Run>(kept)).set_id(row.Integer(0));
                  }));
  return runs;
}

}  // namespace mlstack::probes
