# lhotse needs PyTorch, so it has an environment of its own. It also needs urllib3 without saying so.
.tools/lhotse/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet torch==2.13.0 lhotse==1.33.0 urllib3
	touch $@

bench: .tools/lhotse/installed
