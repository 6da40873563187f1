"""A real Chromium with no network, driven by the DevTools protocol over a pair of pipes."""

import base64
import itertools
import json
import os
import select
import subprocess
from pathlib import Path

from tests.support.tools import on_path

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --remote-debugging-pipe"""
_PATIENCE = 60  # In seconds.
_MODIFIERS = {"Ctrl": 2, "Shift": 8}
_KEY_CODES = {"Enter": 13, "Escape": 27, "Tab": 9}


class Browser:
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

    def texts(self, selector):
        """Gives the words of each such element that is on show."""
        shown = f"[...document.querySelectorAll({json.dumps(selector)})].filter(one => one.checkVisibility())"
        return [" ".join(text.split()) for text in self.value(f"{shown}.map(one => one.innerText)")]

    def text(self, selector="body"):
        return " ".join(self.texts(selector))

    def click(self, selector, modifier=None):
        found = f"document.querySelector({json.dumps(selector)})"
        box = self.value(f"{found}.scrollIntoView({{block: 'center'}}), {found}.getBoundingClientRect().toJSON()")
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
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
