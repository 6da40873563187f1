"""For `dask worker --preload`. A file NAME-N in the folder $KILLS kills a worker at its Nth NAME in a job."""

import contextlib
import os
import signal
from collections import Counter

from beam_pipeline.jobs.tag import plan
from beam_pipeline.runners.dask import tasks as dask_tasks
from beam_pipeline.transforms.exchange import shares
from beam_pipeline.transforms.history.state import StatePart
from beam_pipeline.transforms.outputs.folder import Claim
from beam_pipeline.transforms.profiles.profile import Tastes
from beam_pipeline.transforms.storage import LocalFileSystem
from beam_pipeline.transforms.tagging import ptransforms as tag_steps
from beam_pipeline.transforms.vectors.vectorizer import Vectorizer

MOMENTS = {
    "planning": (plan, "start_run"),
    "tagging": (tag_steps, "tag_job_batch"),
    "sending": (shares, "pack"),
    "receiving": (shares, "receive"),
    "merging": (StatePart, "counts"),
    "vectorizing": (Vectorizer, "vectors"),
    "profiling": (Tastes, "profiles"),
    "creating": (LocalFileSystem, "create"),
    "moving": (LocalFileSystem, "move"),
    "deleting": (LocalFileSystem, "delete"),
    "committed": (Claim, "commit"),
}


def dask_setup(worker):
    calls = Counter()

    def watch(name, owner, attribute):
        function = getattr(owner, attribute)

        def watched(*arguments):
            outcome = function(*arguments)
            call = name, *dask_tasks._jobs
            calls[call] += 1
            with contextlib.suppress(FileNotFoundError):
                os.remove(f"{os.environ['KILLS']}/{name}-{calls[call]}")
                os.kill(os.getpid(), signal.SIGKILL)
            return outcome

        setattr(owner, attribute, watched)

    for name, place in MOMENTS.items():
        watch(name, *place)
