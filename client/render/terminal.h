// Prints to the terminal, asks yes-or-no questions, and formats tables.
#pragma once

#include <google/protobuf/message.h>

#include <string>
#include <vector>

#include "common/base/text.h"

namespace mlstack {

// Data goes to standard output, and all else to standard error. Every function here makes its
// text printable first, and ends it with a line feed.

void Print(string_view text);
void PrintJson(const google::protobuf::Message& message);
void Say(string_view text);
void SayNotice(string_view text);
// The message, and the next step as a hint.
void SayError(const Status& status);

// Whether anything that was printed could not be written.
bool OutputFailed();
// For text that must stay exactly as it is, such as shell code.
void PrintExactly(string_view text);

// Whether standard error is a terminal that can redraw lines.
bool CanRedraw();
size_t TerminalWidth();

// Asks on standard error and reads a line. An empty one is yes, and the end of input is an error.
StatusOr<bool> Confirm(string_view question);

using Table = std::vector<Strings>;
// Aligned columns, each line after `indent`.
std::string FormatTable(const Table& rows, string_view indent = "");

}  // namespace mlstack
