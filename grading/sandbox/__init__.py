"""The child process that graders run in, and the parent's side of it."""
