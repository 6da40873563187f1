"""CSV, which is read as TSV is, except that its fields may always be quoted."""

from beam_pipeline.transforms.records.formats.tsv import Tsv


class Csv(Tsv):
    def has_quoting(self) -> bool:
        return True
