"""The report in a real browser, with hostile text in each name. Arguments: cistern, Chromium."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from urllib.parse import quote

CISTERN, CHROMIUM = sys.argv[1:3]
HOSTILE = [
    "</title></svg></table><script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</style><style>body{display:none}",
    "' autofocus onfocus='alert(1)",
    "&lt; {} \u202eevil",
    "w" * 255,
]


class Browser:
    """Chromium, by its debugging protocol on two pipes. The page itself may run no script."""

    def __init__(self, folder):
        (theirs_in, self._out), (self._in, theirs_out) = os.pipe(), os.pipe()
        flags = f"--no-sandbox --remote-debugging-pipe --user-data-dir={folder}/profile"
        self._process = subprocess.Popen(
            ["bash", "-c", f'exec "$0" {flags} 3<&{theirs_in} 4>&{theirs_out}', CHROMIUM],
            pass_fds=(theirs_in, theirs_out),
            stderr=subprocess.DEVNULL,
        )
        for descriptor in theirs_in, theirs_out:
            os.close(descriptor)
        self._unread, self._session, self.events = b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)

    def _next(self):
        while b"\0" not in self._unread:
            part = os.read(self._in, 1 << 16)
            if not part:
                raise EOFError("the browser has ended")
            self._unread += part
        message, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self._session}
        os.write(self._out, json.dumps(message).encode() + b"\0")
        while "id" not in (reply := self._next()):
            pass
        return reply["result"]

    def open(self, page):
        for domain in "Page", "Network", "Log":
            self.call(f"{domain}.enable")
        self.call("Page.navigate", url=page.as_uri())
        while self.value("document.readyState + location.protocol") != "completefile:":
            pass

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return reply["result"]["value"]

    def each(self, selector, expression):
        return self.value(f"[...document.querySelectorAll('{selector}')].map(e => {expression})")

    def click(self, selector):
        self.each(selector, "e.scrollIntoView()")
        box = self.each(selector, "e.getBoundingClientRect().toJSON()")[0]
        place = {"x": box["x"] + 5, "y": box["y"] + 5, "button": "left", "clickCount": 1}
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, **place)

    def close(self):
        self._process.terminate()
        self._process.wait()


def recording():
    rows = ["# cistern trace 1", "Seconds,Action,Pointer,Size,Alignment,Pool,Held,Label,Stack"]
    rows.append(f"0,open,,,,1,0,{HOSTILE[0]},")
    for at, text in enumerate(HOSTILE, 1):
        cell = text.replace('"', '""')
        rows.append(f"0,allocate,{at << 30},{at << 20},,1,{32 << 20},,")
        rows.append(f'0,label,{at << 30},,,1,{32 << 20},"{cell}",')
        rows.append(f"0,allocate,{at},1,,1,{32 << 20},,{at} {quote(text)}@{quote(text)}:7")
    for at in range(4000):
        size = 9 << 20 if at == 2500 else 4096
        rows += [f"{at},allocate,99,{size},,1,{32 << 20},,", f"{at},free,99,,,1,{32 << 20},,"]
    return "\n".join([*rows, f"4000,stop,,,,,,{HOSTILE[2]},"])


class Report(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(
            cls.enterClassContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        )
        ranks = [folder / f"<img src=x onerror=alert({rank})>.csv" for rank in (1, 2)]
        for rank in ranks:
            rank.write_text(recording(), encoding="utf-8")
        subprocess.run([CISTERN, "report", *ranks, "--output", folder / "page.html"], check=True)
        cls.browser = Browser(folder)
        cls.addClassCleanup(cls.browser.close)
        cls.browser.open(folder / "page.html")

    def test_runs_and_fetches_nothing(self):
        self.assertEqual(self.browser.each("script, img, [onfocus], [autofocus]", "1"), [])
        self.assertEqual(self.browser.each("style", "1"), [1])
        methods = [event.get("method") for event in self.browser.events]
        self.assertEqual(methods.count("Network.requestWillBeSent"), 1)
        self.assertEqual({"Page.javascriptDialogOpening", "Log.entryAdded"} & set(methods), set())

    def test_shows_each_name_as_it_is(self):
        shown = self.browser.each("td bdi", "e.textContent")
        for text in HOSTILE:
            self.assertIn(text, shown)
        self.assertIn(f"{HOSTILE[1]} ({HOSTILE[1]}:7)", shown)

    def test_fits_a_narrow_window_and_a_wide_one(self):
        for width in 400, 1400:
            size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
            self.browser.call("Emulation.setDeviceMetricsOverride", **size)
            self.assertLessEqual(self.browser.value("document.body.scrollWidth"), width)

    def test_a_click_brings_the_peak_closer(self):
        def visible():
            marks = "[...e.querySelectorAll('text.middle')].map(t => t.textContent)"
            return [
                one
                for one in self.browser.each(".views > div", f"e.offsetHeight && {marks}")
                if one
            ]

        self.assertEqual([view[-1] for view in visible()], ["seconds", "seconds"])
        self.browser.click("label[for=pool0-0-view3]")
        near, other = visible()
        self.assertEqual((near[0], near[-2:], other[-1]), ("4,980", ["5,060", "events"], "seconds"))


unittest.main(argv=sys.argv[:1])
