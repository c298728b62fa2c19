# lhotse needs PyTorch, so it has an environment of its own.
.tools/lhotse/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet torch==2.13.0 lhotse
	touch $@

bench: .tools/lhotse/installed
