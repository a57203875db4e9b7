// A thread-safe SQLite connection with schema migrations, which stays readable on a full or
// read-only disk.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "common/base/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace mlstack::base {

// A mutex serializes all calls. Values are always bound as parameters, never pasted into SQL.
class Sqlite {
 public:
  struct Blob {
    string_view bytes;
  };
  // An empty `value` is stored as NULL.
  struct Real {
    std::optional<double> value;
  };
  using Value = std::variant<int64_t, string_view, Blob, Real>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t Integer(int column) const;
    std::optional<double> Real(int column) const;
    // Returns the contents of a TEXT or BLOB column.
    std::string Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // Schema version N is the result of the first N `migrations`. An older database is migrated, and
  // a newer one is refused untouched. `if_damaged` is the hint to show for a damaged file.
  //
  // If the file cannot be written, as on a read-only or full disk, reads use a copy in memory. Each
  // write then tries to reopen the file, and fails if it still cannot.
  static StatusOr<std::unique_ptr<Sqlite>> Open(const std::string& path,
                                                std::span<const char* const> migrations,
                                                const char* if_damaged);
  // Like Open, but starts from an empty database in memory. Use it if the file cannot even be read.
  static StatusOr<std::unique_ptr<Sqlite>> OpenEmpty(const std::string& path,
                                                     std::span<const char* const> migrations,
                                                     const char* if_damaged);
  ~Sqlite();
  Sqlite(const Sqlite&) = delete;
  Sqlite& operator=(const Sqlite&) = delete;

  // Runs one SQL statement.
  Status Run(const char* sql, std::initializer_list<Value> values = {},
             const std::function<void(const Row&)>& each_row = nullptr);
  // Runs a query, and returns the first column of its last row, or 0 if there is no row.
  StatusOr<int64_t> Integer(const char* sql);
  // Commits if `work` succeeds, and otherwise rolls back.
  Status Transaction(const std::function<Status()>& work);
  // Runs a PRAGMA, and does so again after a Reattach.
  Status Tune(const char* pragma);
  // Switches from the copy in memory back to the file. Does nothing if the file is already in use.
  Status Reattach();

 private:
  Sqlite(std::string path, std::span<const char* const> migrations, const char* if_damaged)
      : path_(std::move(path)), migrations_(migrations), if_damaged_(if_damaged) {}
  Status Error() const;
  Status Connect(const std::string& name, int flags);
  Status OpenFile();
  Status OpenCopy(bool of_file);
  Status Migrate();

  const std::string path_;
  const std::span<const char* const> migrations_;
  const char* const if_damaged_;
  std::recursive_mutex mutex_;
  sqlite3* connection_ = nullptr;
  bool is_copy_ = false;
  std::vector<const char*> pragmas_;
};

}  // namespace mlstack::base
