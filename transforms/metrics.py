"""Beam counters are for dashboards: a retry inflates them. The exact totals are in summary.json."""

NAMESPACE = "beam_pipeline"
