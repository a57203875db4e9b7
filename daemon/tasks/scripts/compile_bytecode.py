"""Byte-compiles the files named on standard input, which are separated by NULs."""

import gc
import os
import py_compile
import sys
import warnings

# Bytecode holds its source's time, and should be the same on every machine. zip needs 1980.
FIXED_TIME = 315_619_200


def main() -> None:
    warnings.simplefilter("ignore")
    # Syntax trees hold no cycles, so collecting would only cost time.
    gc.disable()
    for raw in sys.stdin.buffer.read().split(b"\0"):
        path = os.fsdecode(raw)
        try:
            os.utime(path, (FIXED_TIME, FIXED_TIME))
            py_compile.compile(
                path,
                dfile=path.partition("/site/")[2],
                doraise=True,
                invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP,
            )
        except py_compile.PyCompileError:
            # Wheels carry templates and code for other Pythons, which nothing imports.
            continue
        except OSError as error:
            sys.exit(error.errno or 1)


if __name__ == "__main__":
    main()
