"""Spares the tests' own process some costs that no test is about."""

import functools
import sys

import pytest
import rjieba

from tests.support.warm import remember_beams_answers

_new_engine = rjieba.Jieba
_shared_engine = functools.cache(_new_engine)


class _EngineSharedUntilChanged:
    """Building jieba's engine takes a quarter of a second, and the tests make hundreds of analyzers."""

    def __init__(self):
        self._own = None

    def add_word(self, *arguments):
        self._own = self._own or _new_engine()
        return self._own.add_word(*arguments)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._own or _shared_engine(), name)


@pytest.fixture(scope="session", autouse=True)
def _shared_jieba_engine():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rjieba, "Jieba", _EngineSharedUntilChanged)
        yield


@pytest.fixture(scope="session", autouse=True)
def _quicker_beam():
    if statesampler := sys.modules.get("apache_beam.runners.worker.statesampler"):
        remember_beams_answers()
        # Beam ends a bundle only when the thread that times its steps next wakes, which is up to 0.2 s later.
        statesampler.StateSampler = functools.partial(statesampler.StateSampler, sampling_period_ms=5)
