.PHONY: frameworks state-faults slow-ranks

# Each has an environment of its own, which stands in for its image. MindSpore takes 2.8 GB.
.tools/pytorch/installed:
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet torch==2.13.0 numpy
	touch $@

.tools/mindspore/installed: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(@D)
	$(UV) pip install --quiet --python $(@D) --compile-bytecode mindspore==2.10.0
	touch $@

frameworks: install cluster-tools .tools/pytorch/installed .tools/mindspore/installed
	STATE_FRAMEWORK=pytorch pytest tests/frameworks/real_runs.py tests/state/test_jobs.py

state-faults: install cluster-tools .tools/pytorch/installed
	pytest -rP --show-capture=stdout tests/state/faults.py

slow-ranks: install cluster-tools .tools/pytorch/installed
	pytest -rP --show-capture=stdout tests/frameworks/slow_ranks.py
