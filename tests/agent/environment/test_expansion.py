import random

import pytest

from paddlecrew.agent.environment.expansion import expand

VARIABLES = {"A": "1", "REF": "$(A)", "EMPTY": ""}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$(A)-$(A)$(EMPTY)", "1-1"),
        ("$(REF)", "$(A)"),
        ("$(NO) $A ${A} $() $", "$(NO) $A ${A} $() $"),
        ("$$(A) $$$(A) $$$$ $$", "$(A) $1 $$ $"),
        ("$(A $$", "$(A $"),
        ("$(x$(A))", "$(x$(A))"),
        ("$(" * 100_000, "$(" * 100_000),
    ],
    ids=lambda text: text[:20],
)
def test_references_expand_once_by_kubernetes_rules(text, expected):
    assert expand(text, VARIABLES) == expected


def test_doubling_each_dollar_protects_any_text():
    generator = random.Random(1)
    for _ in range(2000):
        text = "".join(generator.choices(["$", "(", ")", "A", "$(A)", "\n", "é"], k=generator.randrange(12)))
        assert expand(text.replace("$", "$$"), VARIABLES) == text
