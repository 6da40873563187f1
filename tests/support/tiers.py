"""Sorts the tests into two tiers. `make check` runs the quick ones, and `make test` adds those marked `integration`.

A test gets that mark if it can reach one of the names below: in its own code, in a fixture, or in any function or class
of tests/ that they use. A quick test that starts a process in some other way fails, and is told to take the mark.
"""

import functools
import inspect
import subprocess
import sys

import pytest

# They start a process, a server or a whole job, or they fetch a program.
_INTEGRATION_NAMES = {"subprocess", "psutil", "socket", "HTTPServer", "in_process", "getfixturevalue"}
# Libraries ask these about the machine when they are imported.
_HARMLESS_PROGRAMS = ("uname", "ldconfig", "file")

_is_in_quick_test = False


def _names_in(code):
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if inspect.iscode(inner)))


def _reaches_integration(thing, seen):
    if not (inspect.isfunction(thing) or inspect.isclass(thing) or hasattr(thing, "__wrapped__")):
        return False
    # Hypothesis keeps the test that it wraps in an attribute of its own.
    thing = inspect.unwrap(thing.hypothesis.inner_test if hasattr(thing, "hypothesis") else thing)
    if thing in seen or not thing.__module__.startswith("tests."):
        return False
    seen.add(thing)
    if inspect.isclass(thing):
        return any(_reaches_integration(member, seen) for member in vars(thing).values())
    names = _names_in(thing.__code__)
    if names & _INTEGRATION_NAMES:
        return True
    return any(_reaches_integration(thing.__globals__.get(name), seen) for name in names)


@functools.cache
def _needs_integration(function):
    return _reaches_integration(function, set())


def _is_integration(item):
    return item.get_closest_marker("integration") is not None


@pytest.hookimpl(tryfirst=True)  # The marks must be there before `-m` looks at them.
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = [one.func for definitions in item._fixtureinfo.name2fixturedefs.values() for one in definitions]
        if any(map(_needs_integration, [item.function, *fixtures])):
            item.add_marker("integration")
    # The quick tests come last, so that no worker is left alone with a long one at the end.
    items.sort(key=lambda item: not _is_integration(item))


@functools.cache
def _precompile():
    command = [sys.executable, "-m", "beam_pipeline.transforms.precompile"]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """A run that has to compile says so, and the tests of the command's messages must not meet that line."""
    yield
    if _is_integration(item) and _precompile().returncode:
        pytest.fail(f"The kernels do not compile.\n{_precompile().stdout}", pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    global _is_in_quick_test
    if _is_integration(item):
        _precompile()  # This is before any fixture has changed the folder or the environment.
    _is_in_quick_test = not _is_integration(item)
    try:
        return (yield)
    finally:
        _is_in_quick_test = False


def _refuse_processes_in_quick_tests(event, arguments):
    if _is_in_quick_test and event in ("subprocess.Popen", "os.fork", "os.system"):
        if event == "subprocess.Popen" and str(arguments[0]).rpartition("/")[2] in _HARMLESS_PROGRAMS:
            return
        pytest.fail("A quick test may start no process. Mark this one with @pytest.mark.integration.")


sys.addaudithook(_refuse_processes_in_quick_tests)
