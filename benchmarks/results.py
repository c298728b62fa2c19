"""Samples, their medians and ratios, and whether a target holds."""

from dataclasses import dataclass, field
from statistics import median

US = "paddlecrew"


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass
class Comparison:
    work: str
    unit: str
    # By peer: how many times better than it we must be. Below 1 for a floor that we can only approach.
    must: dict[str, float | None]
    samples: dict[str, list[float]] = field(default_factory=dict)

    def add(self, contender: str, value: float) -> None:
        self.samples.setdefault(contender, []).append(value)

    def lead_over(self, peer: str) -> float:
        ratio = median(self.samples[peer]) / median(self.samples[US])
        return ratio if self.unit == "s" else 1 / ratio

    @property
    def holds(self) -> bool:
        return all(self.lead_over(peer) >= must for peer, must in self.must.items() if must)

    def to_json(self) -> dict[str, object]:
        medians = {name: median(values) for name, values in self.samples.items()}
        leads = {peer: self.lead_over(peer) for peer in self.must}
        return vars(self) | {"medians": medians, "leads": leads, "holds": self.holds}

    def __str__(self) -> str:
        lines = [f"{self.work} ({self.unit}; median, range)"]
        for name in (US, *self.must):
            values = self.samples[name]
            line = f"  {name:<30}{_short(median(values)):>8}  {f'{_short(min(values))} to {_short(max(values))}':<20}"
            if name != US:
                lead, must = self.lead_over(name), self.must[name]
                line += f"we are {lead:.2f}x better" if lead >= 1 else f"we are within {1 / lead:.2f}x"
                line += "  MISSED" if must and lead < must else ""
            lines.append(line.rstrip())
        return "\n".join(lines)


@dataclass
class Bound:
    what: str
    unit: str
    value: float
    limit: float | None = None

    @property
    def holds(self) -> bool:
        return self.limit is None or self.value <= self.limit

    def to_json(self) -> dict[str, object]:
        return vars(self) | {"holds": self.holds}

    def __str__(self) -> str:
        limit = "" if self.limit is None else f" (at most {self.limit:.3g})"
        return f"{self.what}: {self.value:.3g} {self.unit}{limit}{'' if self.holds else '  MISSED'}"


Result = Comparison | Bound
