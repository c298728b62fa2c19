"""Kubernetes' label selectors, and which pods a NetworkPolicy isolates."""

import re
from collections.abc import Collection, Mapping
from typing import Any

_TERM = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>!=|==?)\s*(?P<value>[\w.-]*)|\s+(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?)\s*(?:,(?=.)|\Z)",
    re.ASCII,
)


def parse_selector(text: str) -> dict[str, Any]:
    """As kubectl's -l takes it, but for < and >. Raises ValueError."""
    terms, at = [], 0
    while text[at:].strip():
        if not (term := _TERM.match(text, at)):
            raise ValueError(f"{text!r} is no selector of labels, such as sweep=lr,team!=asr or 'lr in (1,2)'")
        if term["sign"] or term["word"]:
            operator = "NotIn" if term["sign"] == "!=" or term["word"] == "notin" else "In"
        else:
            operator = "DoesNotExist" if term["absent"] else "Exists"
        values = [each.strip() for each in (term["value"] or term["values"] or "").split(",")]
        terms.append({"key": term["key"] or term["absent"], "operator": operator, "values": values})
        at = term.end()
    return {"matchExpressions": terms}


def selects(selector: Mapping[str, Any], labels: Mapping[str, str], unknown: Collection[str] = ()) -> bool:
    """A label among `unknown` may have any value, so that whatever is asked of it holds."""
    asked = [(key, "In", [value]) for key, value in selector.get("matchLabels", {}).items()]
    asked += [(each["key"], each["operator"], each.get("values", [])) for each in selector.get("matchExpressions", [])]
    for key, operator, values in asked:
        found = labels.get(key) in values if operator in ("In", "NotIn") else key in labels
        if key not in unknown and found != (operator in ("In", "Exists")):
            return False
    return True


def isolates(policy: Mapping[str, Any], labels: Mapping[str, str], unknown: Collection[str] = ()) -> bool:
    """For incoming traffic. `policy` is as the API server has it, which fills in its policyTypes."""
    spec = policy["spec"]
    return "Ingress" in spec["policyTypes"] and selects(spec.get("podSelector", {}), labels, unknown)
