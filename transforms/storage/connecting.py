"""From a URL's scheme and Beam's pipeline options to a store."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from apache_beam.io.filesystems import FileSystems
from apache_beam.options import pipeline_options
from apache_beam.options.pipeline_options import PipelineOptions

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.storage.hdfs import NativeHdfs, WebHdfs
from beam_pipeline.transforms.storage.model import OTHER_CLOUDS, S3_SCHEMES, extra_for
from beam_pipeline.transforms.storage.remote import ObjectStore, RemoteStore

# A listing must show what another worker has just written, and a client must follow the options.
_NO_CACHES = {"use_listings_cache": False, "skip_instance_cache": True}
# These clouds take a bucket's name only in front of the host.
_OTHER_CLOUDS_DOMAINS = (".aliyuncs.com", ".myqcloud.com", ".myhuaweicloud.com")
_HOST_NAME = re.compile(r".+\.[a-zA-Z][^.]*")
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
    if not extra_for(path):
        known = ", ".join(f"{name}://" for name in ("hdfs", "gs", *S3_SCHEMES))
        raise PipelineError(f"{scheme}:// is not a storage that can be opened. Use one of {known}.")
    if scheme == "hdfs":
        _web_hosts(_options())
    elif scheme in OTHER_CLOUDS and not _s3_endpoint(_options()):
        raise PipelineError(f"{scheme}:// needs the address of the bucket's region in `s3_endpoint_url`.")


def remote_file_system(path: str) -> RemoteStore:
    check_address(path)
    scheme, _, rest = path.partition("://")
    cluster = rest.partition("/")[0] if scheme == "hdfs" else ""
    try:
        return _connected(scheme, cluster, os.getpid(), _options())
    except ImportError:
        extra = extra_for(path)
        raise PipelineError(f"{scheme}:// needs the {extra} extra: install beam-pipeline[{extra}].") from None


def _options() -> Any:
    """Returns this thread's own options, or else those that Beam has given to its file systems."""
    options = _own_settings.get() or FileSystems._pipeline_options or {}
    return options if isinstance(options, PipelineOptions) else _from_settings(json.dumps(options, default=str))


@functools.cache
def _from_settings(settings: str) -> Any:
    return PipelineOptions.from_dictionary(json.loads(settings))


@functools.cache
def _connected(scheme: str, cluster: str, process: int, options: Any) -> RemoteStore:
    """Connects once in each process, as a forked worker must not share its parent's connections."""
    if scheme == "hdfs":
        return _hdfs(cluster, options)
    return _gcs(options) if scheme == "gs" else _s3(scheme, options)


def _s3_endpoint(options: Any) -> str | None:
    given: str | None = options.view_as(pipeline_options.S3Options).s3_endpoint_url
    return given or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def _s3(scheme: str, options: Any) -> ObjectStore:
    import s3fs
    from apache_beam.io.aws.clients.client_options import get_client_kwargs

    settings = get_client_kwargs(options, pipeline_options.S3Options)
    settings["api_version"] = options.view_as(pipeline_options.S3Options).s3_api_version
    config: dict[str, Any] = {"max_pool_connections": 32}
    if endpoint := _s3_endpoint(options):
        # Hadoop's settings give an endpoint without a protocol.
        settings["endpoint_url"] = endpoint = endpoint if "://" in endpoint else f"https://{endpoint}"
        # Few servers but Amazon's take a body in chunks, with a checksum after it.
        config |= {"request_checksum_calculation": "when_required", "response_checksum_validation": "when_required"}
        host = urlsplit(endpoint).hostname or ""
        if host.endswith(_OTHER_CLOUDS_DOMAINS) or (scheme in OTHER_CLOUDS and _HOST_NAME.fullmatch(host)):
            config["s3"] = {"addressing_style": "virtual"}
    given = {name: value for name, value in settings.items() if value is not None}
    return ObjectStore(s3fs.S3FileSystem(client_kwargs=given, config_kwargs=config, **_NO_CACHES))


def _gcs(options: Any) -> ObjectStore:
    from apache_beam.internal.gcp.auth import get_service_credentials
    from gcsfs.core import GCSFileSystem

    cloud = options.view_as(pipeline_options.GoogleCloudOptions)
    is_anonymous = cloud.no_auth or os.environ.get("STORAGE_EMULATOR_HOST")
    # Beam's credentials honour service account impersonation.
    credentials = None if is_anonymous else get_service_credentials(options)
    token = credentials.get_google_auth_credentials() if credentials else "anon"
    return ObjectStore(GCSFileSystem(token=token, **_NO_CACHES))


def _hdfs(cluster: str, options: Any) -> RemoteStore:
    hosts = _web_hosts(options)
    if not hosts:
        return NativeHdfs(cluster)
    hadoop = options.view_as(pipeline_options.HadoopFileSystemOptions)
    store = WebHdfs(hosts, hadoop.hdfs_user)
    if cluster and ":" not in cluster and not hadoop.hdfs_full_urls and store.is_folder(f"hdfs:///{cluster}"):
        raise PipelineError(
            f"In hdfs://{cluster}/PATH, {cluster} may be the cluster, as Hadoop reads it, or its folder /{cluster}, "
            f"as Beam does. Write hdfs:///PATH or hdfs:///{cluster}/PATH."
        )
    return store


def _web_hosts(options: Any) -> list[str]:
    """Gives each of the hosts for WebHDFS with its port, or none if HDFS is to be reached by its own protocol."""
    hadoop = options.view_as(pipeline_options.HadoopFileSystemOptions)
    if not (hadoop.hdfs_host or hadoop.hdfs_port or hadoop.hdfs_user):
        return []
    hosts = (hadoop.hdfs_host or "").replace(",", " ").split()
    if not (hosts and hadoop.hdfs_user and (hadoop.hdfs_port or all(":" in host for host in hosts))):
        raise PipelineError(
            "WebHDFS needs `hdfs_host`, `hdfs_port` (usually 9870) and `hdfs_user`. "
            "With none of them, HDFS is reached as HADOOP_CONF_DIR says, as the user in HADOOP_USER_NAME."
        )
    return [host if ":" in host else f"{host}:{hadoop.hdfs_port}" for host in hosts]
