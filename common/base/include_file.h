// Embeds a file's bytes in the executable at build time.
#pragma once

// Defines `name` as the bytes of the file at `path`, with a zero after them, and `name`_end as
// their end. They take no memory until they are read.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define MLSTACK_INCLUDE_FILE(name, path)                                                           \
  asm(".pushsection .rodata." #name ",\"a\"\n.balign 64\n" #name ":\n.incbin \"" path "\"\n" #name \
      "_end:\n.byte 0\n.popsection");                                                              \
  extern "C" const char name[], name##_end[]
// NOLINTEND(bugprone-macro-parentheses)
