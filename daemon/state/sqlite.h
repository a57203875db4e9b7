#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <string>
#include <variant>

#include "common/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace mlstack {

// One SQLite connection that threads take turns on. Values are always bound, never pasted in.
class Sqlite {
 public:
  struct Blob {
    string_view bytes;
  };
  using Value = std::variant<int64_t, string_view, Blob>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t Integer(int column) const;
    // Of a text or a blob.
    std::string Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  static StatusOr<std::unique_ptr<Sqlite>> Open(const std::string& path);
  ~Sqlite();
  Sqlite(const Sqlite&) = delete;
  Sqlite& operator=(const Sqlite&) = delete;

  // One statement.
  Status Run(const char* sql, std::initializer_list<Value> values = {},
             const std::function<void(const Row&)>& each_row = nullptr);
  // The first column of the last row, or 0.
  StatusOr<int64_t> Integer(const char* sql);
  // Several statements, as one transaction.
  Status RunTogether(const std::string& script);

 private:
  explicit Sqlite(std::string path) : path_(std::move(path)) {}
  Status Error() const;

  const std::string path_;
  std::mutex mutex_;
  sqlite3* connection_ = nullptr;
};

}  // namespace mlstack
