.PHONY: paddle-versions

# Paddle 3.0.0 is the one in .venv. Remove .tools/recipes-newest to look for a newer one.
PADDLE_2.6.2 := paddlepaddle==2.6.2 'protobuf<7' 'numpy<2'
PADDLE_newest := 'paddlepaddle>3.0.0'

.tools/recipes-%/installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(@D)
	$(UV) pip install --quiet --python $(@D) --compile-bytecode -e '.[recipes]' pytest pytest-timeout setuptools $(PADDLE_$*)
	$(UV) pip install --quiet --python $(@D) --no-deps mlxtend==0.23.4
	touch $@

paddle-versions: install recordings titles .tools/recipes-2.6.2/installed .tools/recipes-newest/installed
	$(BIN)/python -m pytest -v tests/trainer/every_recipe.py
	.tools/recipes-2.6.2/bin/python -m pytest -v tests/trainer/every_recipe.py tests/agent/probe
	.tools/recipes-newest/bin/python -m pytest -v tests/trainer/every_recipe.py -k collective
	.tools/recipes-newest/bin/python -m pytest -v tests/agent/probe
