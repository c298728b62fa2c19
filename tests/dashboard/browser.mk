.PHONY: browser

browser: $(if $(shell command -v chromium),,.tools/chromium)

.tools/chromium:
	sh tests/unpack-debian.sh --with-dependencies $@ chromium-headless-shell

every-test: browser
