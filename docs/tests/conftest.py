"""Builds the manual once, which runs its examples, and serves it to a browser."""

import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from selenium import webdriver

ROOT = Path(__file__).parents[2]
RHC = ROOT.parent / "shared" / "data" / "rhc_analytic.csv.gz"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FIREFOX = shutil.which("firefox") or shutil.which("firefox-esr")
GECKODRIVER = shutil.which("geckodriver")


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The built site's folder. SITE names one that is already built."""
    if "SITE" in os.environ:
        return Path(os.environ["SITE"])
    folder = tmp_path_factory.mktemp("site")
    environment = os.environ | ({"RHC_CSV": str(RHC)} if RHC.exists() else {})
    command = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", "docs", folder]
    build = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, encoding="utf-8")
    assert build.returncode == 0, build.stderr
    return folder


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def address(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="session")
def browser():
    if CHROMIUM is None and "CI" not in os.environ:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="session")
def firefox():
    if FIREFOX is None or GECKODRIVER is None:
        pytest.skip("Firefox and geckodriver are not both on the path")
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    options.add_argument("--headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(GECKODRIVER)) as driver:
        yield driver


@pytest.fixture
def page(browser, address):
    """A desktop window. It notes each error, and blocks and notes each request that would leave the site."""
    window = browser.new_page(viewport={"width": 1280, "height": 900})
    window.problems = []

    def block(route):
        window.problems.append(f"requested {route.request.url}")
        route.abort()

    window.route(lambda url: not url.startswith(address), block)
    window.on("pageerror", lambda error: window.problems.append(str(error)))
    window.on("console", lambda message: message.type == "error" and window.problems.append(message.text))
    yield window
    window.close()
