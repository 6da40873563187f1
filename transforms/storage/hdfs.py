"""HDFS, through its own protocol or through WebHDFS. It has real folders, and renames a file in one step.

Every request here may be repeated. So one that meets a failover is simply tried again.
"""

import contextlib
import errno
import io
import os
import re
import shutil
import tempfile
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, Any, BinaryIO, NamedTuple, TypeVar
from urllib.parse import quote, urlsplit

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.storage.model import File
from beam_pipeline.transforms.storage.remote import BUFFER_BYTES, RemoteStore

_Answer = TypeVar("_Answer")
_DEFAULT_PORT = 8020
_SILENCE_SECONDS = 60
_FAILOVER_SECONDS = 60
_FIRST_ANSWER_SECONDS = 4  # A wrong address must fail sooner than a failover may take.
_PAUSE_SECONDS = 0.5
# hdfs-native would try a wrong address for minutes. These let it ask each NameNode, and leave the waiting to us.
_FEW_TRIES = {"dfs.client.failover.max.attempts": "5", "dfs.client.failover.sleep.max.millis": "200"}
_PASSING_FAULTS = re.compile(r"StandbyException|RetriableException|SafeModeException|RecoveryInProgressException")
_NO_SUCH_FILE = re.compile(r"FileNotFoundException|ParentNotDirectoryException|is not a directory")


class _UnavailableError(Exception):
    """The cluster cannot answer now, but it may in a moment."""


class _Entry(NamedTuple):
    name: str
    is_folder: bool
    size: int
    modified: int


class Hdfs(RemoteStore):
    """One cluster. A subclass has the requests of one protocol, which take paths such as `/logs/a`."""

    def __init__(self, name: str, advice: str) -> None:
        self._name = name
        self._advice = advice
        self._has_answered = False

    @abstractmethod
    def _entry(self, path: str) -> _Entry: ...

    @abstractmethod
    def _entries(self, folder: str) -> list[_Entry]: ...

    @abstractmethod
    def _read(self, path: str, offset: int, size: int) -> bytes: ...

    @abstractmethod
    def _write(self, path: str, content: IO[bytes]) -> None:
        """Creates the file with all its content. A file in an erasure-coded folder cannot be appended to."""

    @abstractmethod
    def _make_folder(self, path: str) -> None: ...

    @abstractmethod
    def _rename(self, source: str, target: str) -> None: ...

    @abstractmethod
    def _remove(self, path: str, recursive: bool) -> None: ...

    def _ask(self, request: Callable[..., _Answer], address: str, *arguments: Any) -> _Answer:
        """Makes a request about an address, and waits for the end of a failover if need be."""
        deadline = None
        while True:
            try:
                answer = request(_path_in(address), *arguments)
            except FileNotFoundError:
                self._has_answered = True
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), address) from None
            except _UnavailableError as error:
                is_there = self._has_answered or _PASSING_FAULTS.search(str(error))
                deadline = deadline or time.monotonic() + (_FAILOVER_SECONDS if is_there else _FIRST_ANSWER_SECONDS)
                if time.monotonic() > deadline:
                    raise PipelineError(f"HDFS at {self._name} cannot be reached ({error}). {self._advice}") from None
                time.sleep(_PAUSE_SECONDS)
            else:
                self._has_answered = True
                return answer

    def _error_for(self, message: str) -> Exception:
        """Turns the text of an exception in the cluster into our own."""
        first_line = _first_line(message)
        if _NO_SUCH_FILE.search(first_line):
            return FileNotFoundError()
        if _PASSING_FAULTS.search(first_line):
            return _UnavailableError(first_line)
        return PipelineError(f"HDFS at {self._name} refused a request: {first_line}")

    def _entry_at(self, address: str) -> _Entry | None:
        with contextlib.suppress(FileNotFoundError):
            return self._ask(self._entry, address)
        return None

    def status(self, path: str) -> File | None:
        entry = self._entry_at(path)
        return File(path, entry.size, str(entry.modified)) if entry and not entry.is_folder else None

    def is_folder(self, path: str) -> bool:
        entry = self._entry_at(path)
        return bool(entry and entry.is_folder)

    def create(self, path: str) -> BinaryIO:
        return io.BufferedWriter(_Upload(partial(self._ask, self._write, path)))

    def move(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        for folder in {target.rpartition("/")[0] for target in targets}:
            self._ask(self._make_folder, folder)
        super().move(sources, targets)

    def delete_folder(self, folder: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._ask(self._remove, folder, True)

    def _fetch(self, path: str, offset: int, size: int) -> bytes:
        return self._ask(self._read, path, offset, size)

    def _files(self, folder: str, start: str = "") -> Iterator[File]:
        try:
            entries = self._ask(self._entries, folder)
        except FileNotFoundError:
            return
        for entry in entries:
            if entry.name and entry.name.startswith(start):  # A file lists itself, with no name.
                path = f"{folder}/{entry.name}"
                yield from self._files(path) if entry.is_folder else [File(path, entry.size, str(entry.modified))]

    def _move_file(self, source: str, target: str) -> None:
        self._ask(self._rename, source, _path_in(target))

    def _delete_file(self, path: str) -> None:
        self._ask(self._remove, path, False)


class NativeHdfs(Hdfs):
    """It reads Hadoop's configuration, and logs in with Kerberos if that says so. `cluster` is "" for the default."""

    def __init__(self, cluster: str) -> None:
        super().__init__(
            cluster or "fs.defaultFS", "Check the address and HADOOP_CONF_DIR, and that the cluster is up."
        )
        self._client = _native_client(cluster)

    @contextlib.contextmanager
    def _our_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except (OSError, RuntimeError) as error:
            text = _first_line(str(error))
            if re.search("GSSAPI|SASL|Kerberos|authentication", text):
                raise PipelineError(
                    f"HDFS at {self._name} refused the login ({text}). With Kerberos, run kinit, or "
                    "set KRB5_CLIENT_KTNAME to a keytab, wherever the job runs. Check HADOOP_CONF_DIR too."
                ) from None
            is_answer = "Exception" in text or isinstance(error, FileExistsError | PermissionError)
            raise (self._error_for(text) if is_answer else _UnavailableError(text)) from None

    def _entry(self, path: str) -> _Entry:
        with self._our_errors():
            return _native_entry(self._client.get_file_info(path), path)

    def _entries(self, folder: str) -> list[_Entry]:
        with self._our_errors():
            return [_native_entry(status, folder) for status in self._client.list_status(folder)]

    def _read(self, path: str, offset: int, size: int) -> bytes:
        with self._our_errors():
            file = self._client.read(path)
            size = min(size, file.size - offset)
            return bytes(file.read_range(offset, size)) if size > 0 else b""

    def _write(self, path: str, content: IO[bytes]) -> None:
        from hdfs_native import WriteOptions

        content.seek(0)
        with self._our_errors(), self._client.create(path, WriteOptions(overwrite=True, create_parent=True)) as file:
            shutil.copyfileobj(content, file, BUFFER_BYTES)

    def _make_folder(self, path: str) -> None:
        with self._our_errors():
            self._client.mkdirs(path, create_parent=True)

    def _rename(self, source: str, target: str) -> None:
        with self._our_errors():
            self._client.rename(source, target, overwrite=True)

    def _remove(self, path: str, recursive: bool) -> None:
        with self._our_errors():
            self._client.delete(path, recursive)


def _native_client(cluster: str) -> Any:
    from hdfs_native import Client

    # Hadoop takes a name that is no nameservice of its configuration for a host.
    with_port = [f"hdfs://{cluster}:{_DEFAULT_PORT}"] if ":" not in cluster else []
    for url in [f"hdfs://{cluster}", *with_port] if cluster else [None]:
        try:
            return Client(url, _FEW_TRIES)
        except (OSError, RuntimeError, ValueError) as error:
            cause = error
    raise PipelineError(
        f"hdfs://{cluster} names no cluster ({cause}). Set HADOOP_CONF_DIR, or write hdfs://HOST:{_DEFAULT_PORT}/path. "
        "For WebHDFS, give `hdfs_host`, `hdfs_port` and `hdfs_user`."
    )


def _native_entry(status: Any, listed: str) -> _Entry:
    name = status.path.rstrip("/")[len(listed.rstrip("/")) + 1 :]
    return _Entry(name, status.isdir, status.length, status.modification_time)


class WebHdfs(Hdfs):
    """It asks each of the `hosts` in turn, which are NameNodes or gateways of one cluster, each as `host:port`."""

    def __init__(self, hosts: Sequence[str], user: str) -> None:
        import requests

        super().__init__(
            ",".join(hosts), "Check `hdfs_host` and `hdfs_port`, and that a NameNode and the DataNodes are up."
        )
        self._hosts = list(hosts)
        self._user = user
        self._session = requests.Session()

    def _send(self, method: str, url: str, **settings: Any) -> Any:
        import requests

        try:
            answer = self._session.request(method, url, timeout=_SILENCE_SECONDS, **settings)
        except requests.RequestException as error:
            # After a redirect, the node that failed is not the one that was asked.
            node = urlsplit(error.request.url if error.request else url).netloc
            fault = f"was silent for {_SILENCE_SECONDS} s" if isinstance(error, requests.Timeout) else "is not there"
            raise _UnavailableError(f"{node} {fault}") from None
        if answer.ok:
            return answer
        try:
            thrown = answer.json()["RemoteException"]
        except (ValueError, KeyError):
            status = f"{urlsplit(answer.url).netloc} answered {answer.status_code} {answer.reason}"
            raise (_UnavailableError if answer.status_code >= 500 else self._error_for)(status) from None
        raise self._error_for(f"{thrown['exception']}: {thrown['message']}")

    def _call(self, method: str, operation: str, path: str, content: IO[bytes] | None = None, **parameters: Any) -> Any:
        parameters |= {"op": operation, "user.name": self._user}
        hosts = self._hosts
        faults = []
        for index, host in enumerate(hosts):
            url = f"http://{host}/webhdfs/v1{quote(path)}"
            try:
                answer = self._send(method, url, params=parameters, allow_redirects=content is None)
                if content is not None:  # A standby names a DataNode too, and only that one's answer shows the fault.
                    self._send_content(answer, content)
            except _UnavailableError as error:
                faults.append(str(error))
            else:
                self._hosts = hosts[index:] + hosts[:index]  # The active one is asked first from now on.
                return answer
        raise _UnavailableError("; ".join(faults))

    def _send_content(self, redirect: Any, content: IO[bytes]) -> None:
        if not redirect.is_redirect:
            raise self._error_for("it named no DataNode to write to")
        is_empty = content.seek(0, io.SEEK_END) == 0
        content.seek(0)
        headers = {"Content-Type": "application/octet-stream"}
        self._send("PUT", redirect.headers["Location"], data=b"" if is_empty else content, headers=headers)

    def _entry(self, path: str) -> _Entry:
        return _web_entry(self._call("GET", "GETFILESTATUS", path).json()["FileStatus"])

    def _entries(self, folder: str) -> list[_Entry]:
        return list(map(_web_entry, self._call("GET", "LISTSTATUS", folder).json()["FileStatuses"]["FileStatus"]))

    def _read(self, path: str, offset: int, size: int) -> bytes:
        return bytes(self._call("GET", "OPEN", path, offset=offset, length=size).content)

    def _write(self, path: str, content: IO[bytes]) -> None:
        self._call("PUT", "CREATE", path, content, overwrite="true")

    def _make_folder(self, path: str) -> None:
        self._call("PUT", "MKDIRS", path)

    def _rename(self, source: str, target: str) -> None:
        # Deleting the target first could delete what a second attempt has just moved there.
        answer = self._call("PUT", "RENAME", source, destination=target, renameoptions="OVERWRITE")
        if answer.content and not answer.json()["boolean"]:  # An HttpFS gateway ignores that option.
            self._entry(source)  # This raises if the source is gone.
            self._remove(target, recursive=False)
            self._call("PUT", "RENAME", source, destination=target)

    def _remove(self, path: str, recursive: bool) -> None:
        self._call("DELETE", "DELETE", path, recursive=str(recursive).lower())


def _web_entry(status: dict[str, Any]) -> _Entry:
    return _Entry(status["pathSuffix"], status["type"] == "DIRECTORY", status["length"], status["modificationTime"])


def _first_line(message: str) -> str:
    """Java's stack follows, whose line breaks hdfs-native may have escaped."""
    return re.split(r"\n|\\n", message)[0]


def _path_in(address: str) -> str:
    return "/" + address.removeprefix("hdfs://").partition("/")[2]


class _Upload(io.RawIOBase):
    """Keeps what is written on this machine and sends it when it is closed, so that the sending can be repeated."""

    def __init__(self, send: Callable[[IO[bytes]], None]) -> None:
        self._send = send
        self._content = tempfile.TemporaryFile()  # noqa: SIM115

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._content.write(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._content.seek(offset, whence)

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._content:
                self._send(self._content)
