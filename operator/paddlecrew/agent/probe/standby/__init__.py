"""A standby is the next attempt's process. It waits inside sitecustomize, with the installed packages imported.

The running rank's `recorder` writes a `plan` of its imports, `waiting` repeats them, and `handover` gives each to the
program when that asks for it. Python starts the program only after the wait, so it does that just as it always does.
"""

# The path of a rank's plan, and the mark of a process that the agent has started as a standby.
PLAN_VARIABLE, WAITING_VARIABLE = "PADDLECREW_IMPORTS", "PADDLECREW_WAITING"
# They do not come from sys.path.
OUR_PACKAGES = ("paddlecrew_probe", "paddlecrew_state")
