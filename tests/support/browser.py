"""Headless Chromium, driven through ChromeDriver's WebDriver protocol."""

import base64
import contextlib
import json
import os
import shutil
import subprocess
import urllib.error
import urllib.request

from hpo_mongo.storage.server import free_port
from support.waiting import wait_until

NO_BROWSER = "needs chromium and chromedriver on PATH"
_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--no-proxy-server", "--hide-scrollbars"),
    # No name resolves, so a page that needed the internet would fail here too.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def is_installed():
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


class Browser:
    def __init__(self, profile):
        port = free_port()
        self._url = f"http://127.0.0.1:{port}"
        self._driver = subprocess.Popen(["chromedriver", f"--port={port}", "--silent"], stdout=subprocess.DEVNULL)
        flags = [*_FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        wanted = {
            "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        }
        try:
            wait_until(self._is_ready, "chromedriver")
            self._url += "/session/" + self._call("/session", capabilities={"alwaysMatch": wanted})["sessionId"]
        except BaseException:
            self._driver.kill()
            raise
        self.emulate()

    def _is_ready(self):
        with contextlib.suppress(OSError):
            return self._call("/status", "GET")["ready"]

    def _call(self, path, method="POST", **body):
        request = urllib.request.Request(self._url + path, json.dumps(body).encode(), method=method)
        try:
            return json.load(_direct.open(request))["value"]
        except urllib.error.HTTPError as error:
            raise AssertionError(json.load(error)["value"]["message"]) from None

    def _devtools(self, command, **params):
        return self._call("/goog/cdp/execute", cmd=command, params=params)

    def emulate(self, width=1280, height=900, scheme="light", scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self._devtools("Emulation.setDeviceMetricsOverride", **size)
        self._devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def open(self, url):
        """Load a page of the dashboard, and wait until its figures are drawn."""
        self._call("/url", url=url)
        self.wait_for("'ready' in document.documentElement.dataset")

    def value(self, expression):
        return self._call("/execute/sync", script=f"return {expression}", args=[])

    def wait_for(self, expression):
        return wait_until(lambda: self.value(expression), expression, interval=0.1)

    def texts(self, selector):
        """The text of each visible element that matches."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.filter(it => it.checkVisibility()).map(it => it.textContent.trim())")

    def click(self, selector):
        element = self._call("/element", using="css selector", value=selector)[_ELEMENT]
        self._call(f"/element/{element}/click")

    def point_at(self, selector, click=False):
        """Move the mouse onto an element, whatever covers it."""
        element = self.value(f"document.querySelector({json.dumps(selector)})")
        steps = [{"type": "pointerMove", "origin": element, "x": 0, "y": 0}, {"type": "pause", "duration": 100}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp") if click]
        self._call("/actions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def errors(self):
        """What the console has reported since the last call, failed requests and refused scripts included."""
        return [entry["message"] for entry in self._call("/se/log", type="browser")]

    def screenshot(self):
        return base64.b64decode(self._call("/screenshot", "GET"))

    def close(self):
        try:
            self._call("", "DELETE")
        finally:
            self._driver.terminate()
            self._driver.wait()
