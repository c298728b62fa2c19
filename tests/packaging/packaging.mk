.PHONY: check-dist

check-dist: dist install
	PYTHON=$(PYTHON) sh tests/packaging/check-installs.sh
