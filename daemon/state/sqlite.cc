#include "daemon/state/sqlite.h"

#include <linux/magic.h>
#include <sqlite3.h>
#include <sys/vfs.h>

#include "common/files.h"

namespace mlstack {
namespace {

void Bind(sqlite3_stmt* statement, int index, const Sqlite::Value& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    sqlite3_bind_int64(statement, index, *number);
  } else if (const auto* text = std::get_if<string_view>(&value)) {
    sqlite3_bind_text64(statement, index, text->empty() ? "" : text->data(), text->size(), nullptr,
                        SQLITE_UTF8);
  } else if (const auto* real = std::get_if<Sqlite::Real>(&value)) {
    if (real->value) sqlite3_bind_double(statement, index, *real->value);
  } else {
    const string_view bytes = std::get<Sqlite::Blob>(value).bytes;
    sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), nullptr);
  }
}

// WAL needs memory that is shared through the file, which NFS does not keep coherent.
bool IsOnNfs(const std::string& folder) {
  struct statfs info{};
  return ::statfs(folder.c_str(), &info) == 0 && info.f_type == NFS_SUPER_MAGIC;
}

}  // namespace

std::optional<double> Sqlite::Row::Real(int column) const {
  if (sqlite3_column_type(statement_, column) == SQLITE_NULL) return std::nullopt;
  return sqlite3_column_double(statement_, column);
}

int64_t Sqlite::Row::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string Sqlite::Row::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return bytes == nullptr ? "" : std::string(bytes, sqlite3_column_bytes(statement_, column));
}

StatusOr<std::unique_ptr<Sqlite>> Sqlite::Open(const std::string& path,
                                               std::span<const char* const> migrations,
                                               const char* if_damaged) {
  constexpr int kBusyMilliseconds = 5000;
  std::unique_ptr<Sqlite> database(new Sqlite(path, if_damaged));
  if (sqlite3_open_v2(path.c_str(), &database->connection_,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, nullptr) != SQLITE_OK) {
    return database->Error();
  }
  sqlite3_busy_timeout(database->connection_, kBusyMilliseconds);
  RETURN_IF_ERROR(database->Migrate(migrations));
  return database;
}

Status Sqlite::Migrate(std::span<const char* const> migrations) {
  ASSIGN_OR_RETURN(const int64_t version, Integer("PRAGMA user_version"));
  if (std::cmp_greater(version, migrations.size())) {
    return Failure(Reason::kNewerFormat,
                   StrCat(path_, " was written by a newer mlstack (schema ", version,
                          "; this one reads up to ", migrations.size(), ")"),
                   "upgrade mlstack");
  }
  RETURN_IF_ERROR(
      Run(IsOnNfs(ParentOf(path_)) ? "PRAGMA journal_mode = DELETE" : "PRAGMA journal_mode = WAL"));
  RETURN_IF_ERROR(Run("PRAGMA synchronous = FULL"));
  for (size_t step = std::max<int64_t>(version, 0); step < migrations.size(); ++step) {
    const std::string script = StrCat(migrations[step], ";PRAGMA user_version = ", step + 1);
    RETURN_IF_ERROR(Transaction([&] {
      const int result = sqlite3_exec(connection_, script.c_str(), nullptr, nullptr, nullptr);
      return result == SQLITE_OK ? absl::OkStatus() : Error();
    }));
  }
  return absl::OkStatus();
}

Sqlite::~Sqlite() { sqlite3_close(connection_); }

Status Sqlite::Error() const {
  const int code = sqlite3_errcode(connection_);
  const std::string attempt = StrCat("cannot use the database ", path_);
  if (code == SQLITE_FULL ||
      (code == SQLITE_IOERR && sqlite3_system_errno(connection_) == ENOSPC)) {
    return SystemError(ENOSPC, attempt);
  }
  const std::string message = StrCat(attempt, ": ", sqlite3_errmsg(connection_));
  if (code != SQLITE_CORRUPT && code != SQLITE_NOTADB) return Failure(Reason::kInternal, message);
  return Failure(Reason::kDamaged, message, if_damaged_);
}

Status Sqlite::Run(const char* sql, std::initializer_list<Value> values,
                   const std::function<void(const Row&)>& each_row) {
  const std::lock_guard lock(mutex_);
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v2(connection_, sql, -1, &prepared, nullptr) != SQLITE_OK) return Error();
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(prepared, sqlite3_finalize);
  int index = 0;
  for (const Value& value : values) Bind(prepared, ++index, value);
  int step = SQLITE_ROW;
  while ((step = sqlite3_step(prepared)) == SQLITE_ROW) {
    if (each_row) each_row(Row(prepared));
  }
  return step == SQLITE_DONE ? absl::OkStatus() : Error();
}

StatusOr<int64_t> Sqlite::Integer(const char* sql) {
  int64_t value = 0;
  RETURN_IF_ERROR(Run(sql, {}, [&](const Row& row) { value = row.Integer(0); }));
  return value;
}

Status Sqlite::Transaction(const std::function<Status()>& work) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(Run("BEGIN IMMEDIATE"));
  Status status = work();
  if (status.ok()) status = Run("COMMIT");
  if (!status.ok()) Run("ROLLBACK").IgnoreError();
  return status;
}

}  // namespace mlstack
