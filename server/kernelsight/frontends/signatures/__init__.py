"""The argument types of a Python kernel: where they come from, how they are spelt, pinned and guessed."""
