"""The `ego-pose` command: one module a subcommand."""
