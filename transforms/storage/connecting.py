"""From a URL's scheme and Beam's pipeline options to a store."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from apache_beam.io.filesystems import FileSystems
from apache_beam.options import pipeline_options
from apache_beam.options.pipeline_options import PipelineOptions

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.storage.remote import Hdfs, ObjectStore

# A listing must show what another worker has just written, and a client must follow the options.
_NO_CACHES = {"use_listings_cache": False, "skip_instance_cache": True}
_HDFS_TIMEOUT_SECONDS = 60
_EXTRAS = {"s3": "aws", "gs": "gcp", "hdfs": "hadoop"}
_own_settings: ContextVar[dict[str, Any] | None] = ContextVar("settings", default=None)


@contextlib.contextmanager
def using_settings(settings: dict[str, Any]) -> Iterator[None]:
    """Gives this thread pipeline options of its own. Beam has one set for a process, and jobs may share a worker."""
    token = _own_settings.set(settings)
    try:
        yield
    finally:
        _own_settings.reset(token)


def check_address(path: str) -> None:
    """Raises if no store can open this remote path with the job's options. It connects to nothing."""
    scheme = path.partition("://")[0]
    if scheme not in _EXTRAS:
        raise PipelineError(f"{scheme}:// is not a storage that can be opened. Use s3://, gs:// or hdfs://.")
    if scheme == "hdfs":
        _check_hdfs_settings(path)


def remote_file_system(path: str) -> ObjectStore:
    check_address(path)
    scheme = path.partition("://")[0]
    try:
        return _connected(scheme, os.getpid(), _options())
    except ImportError:
        extra = _EXTRAS[scheme]
        raise PipelineError(f"{scheme}:// needs the {extra} extra: install beam-pipeline[{extra}].") from None


def _options() -> Any:
    """Returns this thread's own options, or else those that Beam has given to its file systems."""
    options = _own_settings.get() or FileSystems._pipeline_options or {}
    return options if isinstance(options, PipelineOptions) else _from_settings(json.dumps(options, default=str))


@functools.cache
def _from_settings(settings: str) -> Any:
    return PipelineOptions.from_dictionary(json.loads(settings))


@functools.cache
def _connected(scheme: str, process: int, options: Any) -> ObjectStore:
    """Connects once in each process, as a forked worker must not share its parent's connections."""
    return {"s3": _s3, "gs": _gcs, "hdfs": _hdfs}[scheme](options)


def _s3(options: Any) -> ObjectStore:
    import s3fs
    from apache_beam.io.aws.clients.client_options import get_client_kwargs

    settings = get_client_kwargs(options, pipeline_options.S3Options)
    settings["api_version"] = options.view_as(pipeline_options.S3Options).s3_api_version
    given = {name: value for name, value in settings.items() if value is not None}
    return ObjectStore(s3fs.S3FileSystem(client_kwargs=given, config_kwargs={"max_pool_connections": 32}, **_NO_CACHES))


def _gcs(options: Any) -> ObjectStore:
    from apache_beam.internal.gcp.auth import get_service_credentials
    from gcsfs.core import GCSFileSystem

    cloud = options.view_as(pipeline_options.GoogleCloudOptions)
    is_anonymous = cloud.no_auth or os.environ.get("STORAGE_EMULATOR_HOST")
    # Beam's credentials honour service account impersonation.
    credentials = None if is_anonymous else get_service_credentials(options)
    token = credentials.get_google_auth_credentials() if credentials else "anon"
    return ObjectStore(GCSFileSystem(token=token, **_NO_CACHES))


def _hdfs(options: Any) -> ObjectStore:
    from fsspec.implementations.webhdfs import WebHDFS

    hadoop = options.view_as(pipeline_options.HadoopFileSystemOptions)
    client = WebHDFS(hadoop.hdfs_host, int(hadoop.hdfs_port), user=hadoop.hdfs_user, **_NO_CACHES)
    # fsspec sets no timeout, and sends every request through this method.
    client.session.request = functools.partial(_hdfs_request, client.session.request)
    return Hdfs(client, hadoop.hdfs_full_urls)


def _hdfs_request(send: Any, method: str, url: str, **settings: Any) -> Any:
    import requests

    try:
        return send(method, url, timeout=_HDFS_TIMEOUT_SECONDS, **settings)
    except (requests.Timeout, requests.ConnectionError) as error:
        # After a redirect, the node that failed is not the one that was asked.
        node = urlsplit(error.request.url if error.request else url).netloc
        raise PipelineError(
            f"HDFS at {node} cannot be reached, or was silent for {_HDFS_TIMEOUT_SECONDS} s. "
            "Check `hdfs_host` and `hdfs_port`, and that the NameNode and the DataNodes are up."
        ) from error


def _check_hdfs_settings(url: str) -> None:
    """Raises if settings are missing, or if the URL names a host, which Beam would take for the first folder. The port
    in such a URL is not WebHDFS's either.
    """
    hadoop = _options().view_as(pipeline_options.HadoopFileSystemOptions)
    first, _, path = url.removeprefix("hdfs://").partition("/")
    if not hadoop.hdfs_full_urls and (":" in first or first == hadoop.hdfs_host):
        raise PipelineError(
            f"{url} names a host, which Beam would read as a folder. Write hdfs:///{path}, "
            f"with `hdfs_host`={first.partition(':')[0]} `hdfs_port`=9870 (the WebHDFS port) `hdfs_user`=NAME."
        )
    if not (hadoop.hdfs_host and hadoop.hdfs_port and hadoop.hdfs_user):
        raise PipelineError("hdfs:// needs `hdfs_host`, `hdfs_port` (the WebHDFS port) and `hdfs_user`.")
