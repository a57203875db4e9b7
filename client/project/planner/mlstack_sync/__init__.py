"""The part of `mlstack sync` that reads a project's files and drives uv. It runs as the user."""
