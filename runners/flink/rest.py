"""Flink's REST API, for what Beam's job servers do wrongly or not at all."""

import json
import math
import urllib.request
from typing import Any

from beam_pipeline.runners.engine import LaunchError

_TIMEOUT_SECONDS = 5


class FlinkCluster:
    def __init__(self, master: str) -> None:
        self._master = master
        self.url = (master if "://" in master else f"http://{master}").rstrip("/")

    def _ask(self, path: str, method: str = "GET") -> Any:
        request = urllib.request.Request(f"{self.url}/v1/{path}", method=method)
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            return json.load(response)

    def overview(self) -> dict[str, Any]:
        try:
            overview = self._ask("overview")
            return {
                name: overview[name] for name in ("flink-version", "slots-total", "slots-available", "taskmanagers")
            }
        except Exception as error:
            raise LaunchError(
                f"No Flink cluster answers at {self._master} ({error}). "
                "--flink_master is the JobManager's REST address."
            ) from None

    def slots_per_task_manager(self) -> int:
        """Counts those that are up. With none, it gives the setting by which the cluster will start them."""
        overview = self.overview()
        if overview["taskmanagers"]:
            return math.ceil(int(overview["slots-total"]) / int(overview["taskmanagers"]))
        try:
            settings = {entry["key"]: entry["value"] for entry in self._ask("jobmanager/config")}
        except (OSError, TypeError):  # A gateway may keep the settings to itself.
            settings = {}
        return int(settings.get("taskmanager.numberOfTaskSlots", 1))

    def job_ids(self, name: str) -> list[str]:
        """Gives the ids of the jobs with this name, the newest first."""
        jobs = sorted(self._ask("jobs/overview")["jobs"], key=lambda job: -job["start-time"])
        return [job["jid"] for job in jobs if job["name"] == name]

    def cancel(self, job_id: str) -> None:
        self._ask(f"jobs/{job_id}?mode=cancel", "PATCH")

    def failure(self, job_id: str) -> str | None:
        """Gives the stack trace of the job's last failure. Beam reads `all-exceptions`, which Flink 2 has dropped."""
        entries = self._ask(f"jobs/{job_id}/exceptions")["exceptionHistory"]["entries"]
        return max(entries, key=lambda entry: entry["timestamp"])["stacktrace"] if entries else None
