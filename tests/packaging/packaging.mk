.PHONY: check-dist

.tools/python310:
	$(CONDA) --prefix $(CURDIR)/$@ python=3.10

check-dist: dist install .tools/python310
	PYTHON=$(PYTHON) sh tests/packaging/check-installs.sh
