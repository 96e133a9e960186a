"""report.html in a real browser, and as `fera demo` writes it."""

import json
import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import unsafe_names
from tests.support.html_pages import HtmlPage, read_report

# Loads the report in a frame and replaces its own body with measurements of it. The request for
# /control shows that the server would record any request that the report made.
HOST_PAGE = """<link rel=icon href=data:,><img src=/control>
<iframe src=report.html width=1100 onload="
  const page = contentDocument, root = page.documentElement;
  document.body.textContent = JSON.stringify({
    widths: [...page.images].map(image => image.naturalWidth), text: page.body.innerText,
    scripts: page.scripts.length, overflow: root.scrollWidth - root.clientWidth})"></iframe>"""
CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--dump-dom",
)


@pytest.fixture
def chromium_command(tmp_path):
    """A command that prints the DOM of the URL that is appended to it."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("Chromium is not on the PATH, so the report was not opened in a browser")
    command = [executable, *CHROMIUM_FLAGS, f"--user-data-dir={tmp_path}/profile"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    return command


def test_report_in_chromium_renders_everything_without_requests(
    chromium_command, tmp_path, tmp_path_factory, generated_manifest, shared_store
):
    results = unsafe_names.run_unsafe_experiment(tmp_path_factory, generated_manifest, shared_store)
    shutil.copy(results.report, tmp_path)
    (tmp_path / "host.html").write_text(HOST_PAGE)
    requested_paths = set()

    class LoggingHandler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested_paths.add(getattr(self, "path", "/host.html"))

    handler = partial(LoggingHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/host.html"
            process = subprocess.run(
                [*chromium_command, url], capture_output=True, timeout=120, check=True
            )
        finally:
            server.shutdown()
    measurements = json.loads(HtmlPage(process.stdout.decode()).text)
    assert requested_paths == {"/host.html", "/control", "/report.html"}
    assert len(measurements["widths"]) == len(read_report(tmp_path).get_attribute_values("src"))
    assert all(measurements["widths"])
    assert measurements["scripts"] == 0
    assert measurements["overflow"] == 0
    for name in (*unsafe_names.SUBJECTS, *unsafe_names.EMOTIONS):
        assert name in measurements["text"]


def test_demo_command_notes_synthetic_data_and_keeps_no_model(run_fera, tmp_path, shared_store):
    process = run_fera("demo", "--store", shared_store, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    output_directory = tmp_path / "fera-demo"
    text = read_report(output_directory).text
    assert "These clips are synthetic" in process.stdout
    assert text.index("These clips are synthetic") < text.index("2AFC")
    assert not (output_directory / "model").exists()
    assert not list(output_directory.rglob("*.npy"))
