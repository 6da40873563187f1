"""How a sample's tags compare with its right categories."""

from collections import Counter, defaultdict

from beam_pipeline.transforms.tagging.tagger import Match

_EXAMPLES_KEPT = 3


class Scores:
    """The counters hold records, by category."""

    def __init__(self) -> None:
        self.records = 0
        self.right: Counter[str] = Counter()
        self.wrong: Counter[str] = Counter()
        self.missed: Counter[str] = Counter()
        self.misfires: Counter[tuple[str, str]] = Counter()  # By keyword and category.
        self.misfire_examples: dict[tuple[str, str], str] = {}
        self.miss_examples: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, text: str, label: str | None, matches: list[Match]) -> None:
        wanted = {name.strip() for name in (label or "").split("|")} - {""}
        found = {match.category for match in matches}
        self.records += 1
        self.right.update(found & wanted)
        self.wrong.update(found - wanted)
        self.missed.update(wanted - found)
        for pair in sorted({(match.keyword, match.category) for match in matches if match.category not in wanted}):
            self.misfires[pair] += 1
            self.misfire_examples.setdefault(pair, text)
        for category in wanted - found:
            examples = self.miss_examples[category]
            if len(examples) < _EXAMPLES_KEPT and text not in examples:
                examples.append(text)
