"""The page in a real browser."""

import os
import re
import shutil
import subprocess

import pytest

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--enable-logging=stderr",
    "--dump-dom",
]  # The frame reports on the page, which may run no script of its own. The page's policy turns any
# request into a console error, as the one image that is planted here shows.
PROBE = """<iframe src="page.html" style="width: 375px; border: 0" onload="
  const page = contentDocument, images = [...page.querySelectorAll('figure img')];
  page.querySelectorAll('details').forEach(details => details.open = true);
  const whole = page.documentElement;
  document.title = [images.length, images.filter(image => image.naturalWidth > 0).length,
                    whole.scrollWidth - whole.clientWidth].join()"></iframe>"""


def test_the_page_makes_no_request_logs_no_error_and_fits_a_phone(report, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("chromium is not on PATH")
    page = (report / "index.html").read_text(encoding="utf-8")
    planted = page.replace("</body>", '<img src="planted.png"></body>')
    (tmp_path / "page.html").write_text(planted, encoding="utf-8")
    (tmp_path / "probe.html").write_text(PROBE, encoding="utf-8")
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    own = [f"--user-data-dir={tmp_path / 'profile'}", "--allow-file-access-from-files"]
    command = [browser, *FLAGS, *root, *own, (tmp_path / "probe.html").as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    messages = [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
    assert messages and all("planted.png" in line for line in messages)
    images, drawn, overflow = map(int, re.search("<title>(.*)</title>", done.stdout)[1].split(","))
    assert images == drawn == len(list(report.glob("figures/*.svg")))
    assert overflow == 0
