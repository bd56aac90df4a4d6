"""One module for each command: a docstring for its help, `add_arguments` and `run`.

Every call of `ei` imports them all, so each imports what it needs only when it runs.
"""
