"""Real browsers with no network. Chromium is driven by the DevTools protocol, and Firefox by Marionette."""

import base64
import contextlib
import itertools
import json
import os
import select
import socket
import subprocess
from pathlib import Path

from tests.support.servers import free_port, serving, wait_for
from tests.support.tools import on_path

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --remote-debugging-pipe"""
_PATIENCE = 60  # In seconds.
_MODIFIERS = {"Ctrl": 2, "Shift": 8}
_KEY_CODES = {"Enter": 13, "Escape": 27, "Tab": 9}
_WEBDRIVER_KEYS = {"Enter": "\ue006", "Shift": "\ue008", "Ctrl": "\ue009", "Escape": "\ue00c", "End": "\ue010"}


class Browser:
    def texts(self, selector):
        """Gives the words of each such element that is on show."""
        shown = f"[...document.querySelectorAll({json.dumps(selector)})].filter(one => one.checkVisibility())"
        return [" ".join(text.split()) for text in self.value(f"{shown}.map(one => one.innerText)")]

    def text(self, selector="body"):
        return " ".join(self.texts(selector))

    def middle_of(self, selector):
        found = f"document.querySelector({json.dumps(selector)})"
        box = self.value(f"{found}.scrollIntoView({{block: 'center'}}), {found}.getBoundingClientRect().toJSON()")
        return {"x": round(box["x"] + box["width"] / 2), "y": round(box["y"] + box["height"] / 2)}


class Chromium(Browser):
    def __init__(self, folder):
        self.downloads = Path(folder, "downloads")
        self.complaints = []  # Errors of scripts, and whatever the page's policy refused.
        self._events = []
        self._ids = itertools.count(1)
        self._unread = b""
        self._session = {}
        command = [on_path("chromium", "chromium-browser", "google-chrome"), *_FLAGS.split()]
        command += ["--no-sandbox"] * (os.geteuid() == 0)
        command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}/profile"]
        # Chromium reads the protocol from descriptor 3, and writes it to 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads), eventsEnabled=True)
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        self._process.communicate(timeout=30)  # It ends when its pipe does.

    def call(self, method, **parameters):
        number = next(self._ids)
        message = {"id": number, "method": method, "params": parameters} | self._session
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        answer = self._wait_for(lambda message: message.get("id") == number)
        assert "error" not in answer, answer
        return answer["result"]

    def _wait_for(self, is_wanted):
        while not (found := next(filter(is_wanted, self._events), None)):
            assert select.select([self._process.stdout], [], [], _PATIENCE)[0], "Chromium did not do it."
            piece = os.read(self._process.stdout.fileno(), 1 << 20)
            assert piece, "Chromium has ended."
            *messages, self._unread = (self._unread + piece).split(b"\0")
            for message in map(json.loads, messages):
                is_complaint = message.get("method") in ("Runtime.exceptionThrown", "Log.entryAdded")
                (self.complaints if is_complaint else self._events).append(message)
        self._events.remove(found)
        return found

    def open(self, path, width=1100, height=900, scheme="light", scripts=True):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self._events.clear()
        self.call("Page.navigate", url=Path(path).absolute().as_uri())
        self._wait_for(lambda message: message.get("method") == "Page.loadEventFired")

    def value(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def click(self, selector, modifier=None):
        place = self.middle_of(selector)
        for kind in ("mousePressed", "mouseReleased"):
            press = {"type": kind, "button": "left", "clickCount": 1, "modifiers": _MODIFIERS.get(modifier, 0)}
            self.call("Input.dispatchMouseEvent", **place, **press)

    def press(self, keys):
        """Takes keys such as `j Shift+ArrowDown Enter`."""
        for chord in keys.split():
            modifier, _, key = chord.rpartition("+")
            text = "\r" if key == "Enter" else key * (len(key) == 1 and not modifier)
            press = {
                "key": key,
                "modifiers": _MODIFIERS.get(modifier, 0),
                "windowsVirtualKeyCode": _KEY_CODES.get(key, 0),
            }
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **press)
            self.call("Input.dispatchKeyEvent", type="keyUp", **press)

    def type(self, text):
        """Replaces what the field that has the focus holds."""
        self.value("document.activeElement.select()")
        self.call("Input.insertText", text=text)

    def download(self, selector):
        """Gives the file that a click saves."""
        for earlier in self.downloads.glob("*"):
            earlier.unlink()
        self.click(selector)
        self._wait_for(
            lambda message: (
                message.get("method") == "Browser.downloadProgress" and message["params"]["state"] == "completed"
            )
        )
        (file,) = self.downloads.iterdir()
        return file

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


class Firefox(Browser):
    def __init__(self, folder, port):
        self.downloads = Path(folder, "downloads")
        self.complaints = []
        self._socket = socket.create_connection(("127.0.0.1", port), _PATIENCE)
        self._answers = self._socket.makefile("rb")
        self._read()
        self.call("NewSession")

    @classmethod
    @contextlib.contextmanager
    def started(cls, folder):
        port = free_port()
        settings = {
            "marionette.port": port,
            "browser.download.folderList": 2,
            "browser.download.dir": f"{folder}/downloads",
            "browser.download.alwaysOpenPanel": False,
            # Whatever Firefox asks of the network goes to a port on loopback where nobody listens.
            "network.dns.disabled": True,
            "network.proxy.type": 1,
            "network.proxy.socks": "127.0.0.1",
            "network.proxy.socks_port": free_port(),
            "network.proxy.failover_direct": False,
            "network.proxy.allow_bypass": False,
            "network.connectivity-service.enabled": False,
        }
        lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in settings.items())
        Path(folder, "user.js").write_text("".join(lines))
        Path(folder, "downloads").mkdir()
        command = [on_path("firefox-esr", "firefox"), "--headless", "--marionette", "--no-remote", "--profile", folder]
        with serving(command, port, folder, {"HOME": str(folder)}):
            yield cls(folder, port)

    def _read(self):
        length = b"".join(iter(lambda: self._answers.read(1) or b":", b":"))
        return json.loads(self._answers.read(int(length)))

    def call(self, method, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{method}", parameters]).encode()
        self._socket.sendall(b"%d:%b" % (len(message), message))
        _, _, error, answer = self._read()
        assert not error, error
        return answer

    def open(self, path, width=1100, height=1000):
        self.call("SetWindowRect", width=width, height=height)
        self.call("Navigate", url="about:blank")
        self.call("Navigate", url=Path(path).absolute().as_uri())

    def value(self, expression):
        return self.call("ExecuteScript", script=f"return ({expression})", args=[])["value"]

    def _act(self, kind, actions):
        self.call("PerformActions", actions=[{"type": kind, "id": kind, "actions": actions}])

    @contextlib.contextmanager
    def _holding(self, modifier):
        held = [_WEBDRIVER_KEYS[modifier]] if modifier else []
        self._act("key", [{"type": "keyDown", "value": key} for key in held])
        yield
        self._act("key", [{"type": "keyUp", "value": key} for key in held])

    def _strike(self, keys):
        self._act("key", [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")])

    def click(self, selector, modifier=None):
        move = {"type": "pointerMove", **self.middle_of(selector)}
        with self._holding(modifier):
            self._act("pointer", [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}])

    def press(self, keys):
        for chord in keys.split():
            modifier, _, key = chord.rpartition("+")
            with self._holding(modifier):
                self._strike(_WEBDRIVER_KEYS.get(key, key))

    def type(self, text):
        self.value("document.activeElement.select()")
        self._strike(text)

    def download(self, selector):
        for earlier in self.downloads.glob("*"):
            earlier.unlink()
        self.click(selector)
        return wait_for(lambda: [file for file in self.downloads.glob("*.csv") if file.stat().st_size], _PATIENCE)[0]
