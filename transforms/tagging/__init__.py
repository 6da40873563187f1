"""Finding keywords in text: the matching rule of docs/matching.md."""
