"""The logic of both jobs. In each package, only `ptransforms` imports Beam."""
