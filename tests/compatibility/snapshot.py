"""Saves a folder as one TOML file, and restores it.

git keeps no modes, owners, times, hard links or empty folders, and cannot show what changed in a
database. A snapshot keeps all of them as text. Each path has a table with one of these keys:

    folder      true
    symlink     its target
    hard_link   the earlier path that is the same file
    text        the contents
    sql         an SQLite database, as the statements that make it
    gzip        any other contents, compressed and in base64
"""

import base64
import contextlib
import gzip
import json
import os
import re
import sqlite3
import stat
import tomllib


def toml_string(text):
    if "\n" in text and "'''" not in text and not re.search(r"[^\n -~]", text):
        return f"'''\n{text}'''"
    return json.dumps(text, ensure_ascii=False)


def dump_database(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        pragmas = [
            f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("journal_mode", "user_version")
        ]
        return "\n".join([*pragmas, *database.iterdump(), ""])


def describe_contents(path):
    data = path.read_bytes()
    if data.startswith(b"SQLite format 3\0"):
        return "sql", dump_database(path)
    if data.isascii() and not re.search(rb"[^\t\n -~]", data):
        return "text", data.decode()
    return "gzip", base64.encodebytes(gzip.compress(data, mtime=0)).decode()


def describe(path, first_names, name):
    """The lines of one table. `first_names` maps each inode seen so far to its first path."""
    info = path.lstat()
    if path.is_symlink():
        return [f"symlink = {toml_string(os.readlink(path))}"]
    lines = [f"mode = {stat.S_IMODE(info.st_mode):#o}"]
    if info.st_uid or info.st_gid:
        lines.append(f"owner = [{info.st_uid}, {info.st_gid}]")
    if path.is_dir():
        return ["folder = true", *lines]
    if (first := first_names.setdefault(info.st_ino, name)) != name:
        return [f"hard_link = {toml_string(first)}"]
    key, contents = describe_contents(path)
    return [*lines, f"mtime = {int(info.st_mtime)}", f"{key} = {toml_string(contents)}"]


def save(folder, leave_out):
    """Returns the snapshot's text, without the paths that the regular expression matches whole."""
    first_names, tables = {}, []
    for path in sorted(folder.rglob("*")):
        name = str(path.relative_to(folder))
        if not re.fullmatch(leave_out, name):
            tables.append("\n".join([f"[{toml_string(name)}]", *describe(path, first_names, name)]))
    return "\n\n".join(tables) + "\n"


def write_contents(path, entry):
    if "sql" in entry:
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.executescript(entry["sql"])
    elif "gzip" in entry:
        path.write_bytes(gzip.decompress(base64.b64decode(entry["gzip"])))
    else:
        path.write_bytes(entry["text"].encode())
    os.utime(path, (entry["mtime"], entry["mtime"]))


def restore(text, folder):
    folder.mkdir()
    for name, entry in tomllib.loads(text).items():
        path = folder / name
        if "symlink" in entry:
            path.symlink_to(entry["symlink"])
        elif "hard_link" in entry:
            path.hardlink_to(folder / entry["hard_link"])
        else:
            if "folder" in entry:
                path.mkdir()
            else:
                write_contents(path, entry)
            os.chown(path, *entry.get("owner", (0, 0)))
            path.chmod(entry["mode"])
