.PHONY: kueue podgroups volcano coscheduling

# Runs with programs and CRDs that are not ours. docs/tasks/scheduling.md lists the variables that say where they are.
kueue podgroups volcano coscheduling: install cluster-tools
	pytest tests/schedulers/real_$@.py
