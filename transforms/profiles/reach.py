"""How far in time a result is current. Its newest record does not say, as that may be forgotten or corrected away."""

from beam_pipeline.transforms.kernels.counting import NO_LAST
from beam_pipeline.transforms.profiles.window import Reach


def reach_with(*times: int | None) -> int | None:
    """Gives the latest of the times that are known."""
    return max((time for time in times if time is not None and time != NO_LAST), default=None)


def reach_of_profiles(reach: int | None, window_end: int | None, is_end_stated: bool) -> Reach:
    """Profiles are never current past their window. If the user stated its end, they are current up to it."""
    known = NO_LAST if reach is None else reach
    if window_end is None:
        return Reach(known)
    return Reach(window_end - 1 if is_end_stated else min(known, window_end - 1))
