"""Which phrases the table's rows with the rule `ignore` stand for."""

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, mask_of
from beam_pipeline.transforms.tagging.folding import keys_of

_LETTER = r"^[a-z]([a-z]?\p{Han})"
_YEAR = r"([^\x00-\x7f]\d*?)(?:19|20)\d\d年?$"
_NUMBER = r"([^\x00-\x7f])\d{1,3}$"


def are_ignored(keys: pa.Array, ignored: pa.Array) -> Array:
    """Says of each folded phrase whether it is an ignored one, or either is the other in a wrapping.

    All the untagged phrases together decide what is unwrapped. So a folder that gave 周会 in one round may give
    Z周会2012 in the next, when its neighbours are keywords.
    """
    ignored_keys = keys_of(ignored)
    found = mask_of(pc.is_in(keys, pa.concat_arrays(_cuts(ignored_keys))))
    for cut in _cuts(keys) if len(ignored) else []:
        found = found | mask_of(pc.is_in(cut, ignored_keys))
    return found


def _cuts(keys: pa.Array) -> list[pa.Array]:
    """Gives the keys with each choice of their wrappings."""
    cuts = [keys]
    for wrapping in (_LETTER, _YEAR, _NUMBER) if len(keys) else ():
        cuts += [pc.replace_substring_regex(cut, wrapping, r"\1") for cut in cuts]
    return cuts
