import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

import deepxplore as dx
from deepxplore.cli import gen_diff, main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared():
    """Real data and reference values, which are not ours to distribute."""
    folder = Path(os.environ.get("DEEPXPLORE_TEST_MATERIAL", ROOT.parent / "shared"))
    if not (folder / "reference").is_dir():
        pytest.skip("needs the real data and reference values (see CONTRIBUTING.md)")
    return folder


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEEPXPLORE_DATA", str(tmp_path / "cache"))
    monkeypatch.delenv("DEEPXPLORE_OFFLINE", raising=False)


@pytest.fixture(scope="session")
def lenets():
    return dx.load_dataset("mnist").models()


@pytest.fixture(scope="session")
def digits():
    """100 real digits, ten of each."""
    return dx.load_dataset("mnist").embedded_seeds(None).select(range(0, 5000, 50))


@pytest.fixture(scope="session")
def authors_lenets(shared):
    return dx.load_dataset("mnist").models(shared / "reference/weights/mnist")


@pytest.fixture(scope="session")
def test_digits(shared):
    return dx.load_dataset("mnist").seeds(shared / "data/mnist")


@pytest.fixture
def cli(capsys):
    """Runs `deepxplore ...`, or a data set's gen_diff.py, in this process."""

    def run(*words, dataset=None):
        words = [str(word) for word in words]
        capsys.readouterr()
        status = gen_diff(dataset, words) if dataset else main(words)
        captured = capsys.readouterr()
        return SimpleNamespace(status=status, out=captured.out, err=captured.err)

    return run


@pytest.fixture
def server():
    """A file server on loopback that honours Range, and can drop a connection once."""
    state = SimpleNamespace(files={}, requests=[], cut_after=None, busy=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append((self.path, self.headers.get("Range")))
            if state.busy:
                self.send_response(state.busy.pop())
                self.send_header("Retry-After", "7")
                return self.end_headers()
            if self.path not in state.files:
                return self.send_error(404)
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            body = state.files[self.path][start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            cut, state.cut_after = state.cut_after, None
            self.wfile.write(body[:cut])

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{httpd.server_port}"
        yield state
        httpd.shutdown()
