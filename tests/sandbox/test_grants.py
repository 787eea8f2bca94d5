"""What `--env`, `--expose` and `--connect` open, and what they don't. Every target is one that the test made."""

import socket
import socketserver
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from projects import make

from specloom.core.checks import Effects, Evaluate, Job
from specloom.core.errors import InputError, SandboxError
from specloom.core.patch import Patch
from specloom.project.project_copy import copy_project
from specloom.project.scope import Scope
from specloom.sandbox.worker import Setup
from specloom.system.settings import load_settings

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="checks Linux's confinement")
CANARY = "canary-4711-value"
HELPERS = """
import os, socket

def attempt(action):
    try:
        return action()
    except (OSError, KeyError):
        return "no"

def echo(address, data=b"hello"):
    if isinstance(address, str):
        own = socket.socket(socket.AF_UNIX)
        own.connect(address)
    else:
        own = socket.create_connection(address)
    own.sendall(data)
    own.shutdown(socket.SHUT_WR)
    return own.makefile("rb").read() == data

def reaches(address): return attempt(lambda: echo(address))
def length_of(path): return attempt(lambda: len(open(path).read()))
def writes(path): return attempt(lambda: open(path, "w").write("x"))
"""


class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            self.wfile.write(self.rfile.read())


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    """Start an echo server on a free port, or at a path, and give that."""

    def start(path=None):
        if path:
            server = socketserver.ThreadingUnixStreamServer(str(path), Echo)
        else:
            server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo)
        stack.enter_context(server)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return str(Path(path).resolve()) if path else server.server_address[1]

    return start


@pytest.fixture
def open_copy(stack, sandbox, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", CANARY)
    monkeypatch.setenv("OTHER_TOKEN", "other-0815-value")
    make({".env": f"KEY={CANARY}\n", "secrets/a.txt": "aa", "secrets/b.txt": "bbb", "conf/key.pem": "pem"})

    def open_with(needs_namespaces=True, **settings):
        if needs_namespaces and "namespaces" not in sandbox.isolation:
            pytest.skip("needs user namespaces")
        return copy_project(Scope("fix"), load_settings(settings), stack)

    return open_with


def values(project, *expressions, run=None):
    job = Job(HELPERS, tuple(map(Evaluate, expressions)), seconds=20, place=project.runner.place)
    return [result.got.strip("'") for result in (run or project.runner.sandbox.run)(job)]


def everything(port, path):
    return (
        "attempt(lambda: len(os.environ['SHOP_TOKEN']))",
        "length_of('.env')",
        f"reaches(('127.0.0.1', {port}))",
        f"reaches({path!r})",
    )


def test_without_the_flags_nothing_is_reached(open_copy, serve):
    assert values(open_copy(False), *everything(serve(), serve("db.sock"))) == ["no"] * 4


def test_a_job_without_grants_reaches_nothing_that_the_tests_do(open_copy, serve):
    port, path = serve(), serve("db.sock")
    project = open_copy(env="SHOP_TOKEN", expose=".env", connect=[port, path])
    assert values(project, *everything(port, path)) == ["17", "22", "True", "True"]
    assert values(project, *everything(port, path), run=project.run_without_grants) == ["no"] * 4


def test_a_job_without_grants_runs_on_its_patch(open_copy):
    job = Job("import calc; print(calc.N)", (Effects(),), patch=Patch((("calc.py", "N = 41"),)))
    assert open_copy(False, env="SHOP_TOKEN").run_without_grants(job)[0].output == "41\n"


def test_one_port_is_reached_and_its_neighbour_is_not(open_copy, serve):
    port, neighbour, path = serve(), serve(), serve("db.sock")
    project = open_copy(connect=port)
    hosts = ["127.0.0.1", "localhost"]
    with suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        hosts.append("::1")
    assert set(values(project, *(f"reaches(({host!r}, {port}))" for host in hosts))) == {"True"}
    assert set(values(project, *(f"reaches(({host!r}, {neighbour}))" for host in hosts))) == {"no"}
    assert values(project, f"reaches({path!r})", f"echo(('localhost', {port}), os.urandom(5 << 20))") == [
        "no",
        "True",
    ]


def test_one_unix_socket_is_reached_and_its_neighbour_is_not(open_copy, serve, stack):
    path, neighbour, port = serve("db.sock"), serve("other.sock"), serve()
    abstract = stack.enter_context(socket.socket(socket.AF_UNIX))
    abstract.bind(f"\0specloom-{uuid.uuid4()}")
    abstract.listen()
    project = open_copy(connect="./db.sock")
    assert values(project, f"reaches({path!r})", "reaches('db.sock')") == ["True", "True"]
    assert (
        values(
            project,
            f"reaches({neighbour!r})",
            f"(os.symlink({neighbour!r}, 'link'), reaches('link'))[1]",
            f"attempt(lambda: socket.socket(socket.AF_UNIX).connect({abstract.getsockname()!r}))",
            "attempt(lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))",
            f"reaches(('127.0.0.1', {port}))",
        )
        == ["no"] * 5
    )
    # The tests' own servers still answer.
    own = "socket.create_connection((own := socket.create_server(('127.0.0.1', 0))).getsockname()).send(b'x')"
    assert values(project, own) == ["1"]


def test_jobs_that_share_a_server_take_turns(open_copy, serve):
    port = serve()
    projects = [open_copy(connect=port), open_copy(connect=[port, serve()])]
    span = "[(time := __import__('time')).time_ns(), time.sleep(0.3), time.time_ns()][::2]"
    with ThreadPoolExecutor(3) as threads:
        said = threads.map(lambda project: values(project, span)[0], [*projects, projects[0]])
        moments = [moment for pair in sorted(map(eval, said)) for moment in pair]
    assert moments == sorted(moments)


@pytest.mark.parametrize("has_namespaces", [True, False], ids=["mounted", "in a container"])
def test_only_what_is_named_is_given_and_it_cannot_be_written(open_copy, has_namespaces, monkeypatch):
    monkeypatch.setattr("specloom.sandbox.opening.Setup", partial(Setup, namespaces=has_namespaces))
    project = open_copy(False, env="SHOP_TOKEN", expose=["secrets/a.txt", "conf"])
    paths = ["secrets/a.txt", "conf/key.pem", "secrets/b.txt", ".env"]
    assert values(project, *(f"length_of({path!r})" for path in paths)) == ["2", "3", "no", "no"]
    assert values(project, "writes('secrets/a.txt')", "writes('conf/new.txt')") == ["no", "1"]
    assert values(project, "[name for name in os.environ if 'TOKEN' in name]") == ["['SHOP_TOKEN']"]
    assert set(project.codebase.paths) == {"pyproject.toml"}


def test_a_secret_above_the_project_in_its_repository_can_be_exposed(open_copy, monkeypatch):
    make({".git/HEAD": "", "backend/pyproject.toml": ""})
    monkeypatch.chdir("backend")
    assert values(open_copy(expose="../.env"), "length_of('../.env')", "length_of('../conf/key.pem')") == [
        "22",
        "no",
    ]


def test_connect_says_what_a_container_lacks(open_copy, serve, monkeypatch):
    monkeypatch.setattr("specloom.sandbox.opening.Setup", partial(Setup, namespaces=False))
    with pytest.raises(SandboxError, match="--connect needs user namespaces"):
        open_copy(False, connect=serve())


def test_each_program_has_an_empty_tmp_of_its_own(open_copy, tmp_path):
    canary, own = tmp_path / "canary", f"/tmp/specloom-test-{uuid.uuid4()}"
    canary.write_text(CANARY)
    project = open_copy()
    assert values(project, f"writes({own!r})", f"length_of({str(canary)!r})") == ["1", "no"]
    assert values(project, f"length_of({own!r})") + values(project, f"length_of({own!r})") == ["no", "no"]
    assert not Path(own).exists()


def test_our_own_files_stay_hidden_in_a_readable_folder_under_tmp(open_copy, stack, tmp_path):
    make({"../packages/open.txt": "open", "../packages/cache/answers": CANARY, "../packages/suite": CANARY})
    pool, folder = open_copy().runner.sandbox, tmp_path / "packages"
    hidden = (str(folder / "cache"), str(folder / "suite"))
    other = stack.enter_context(type(pool)(replace(pool._setup, readable=(str(folder),), hidden=hidden)))
    reads = [f"length_of({str(folder / name)!r})" for name in ("open.txt", "cache/answers", "suite")]
    shown, *others = values(open_copy(), *reads, run=other.run)
    assert (shown, set(others) - {"no", "0"}) == ("4", set())


def test_other_grants_make_another_fingerprint(open_copy, serve, monkeypatch):
    def fingerprint(**settings):
        return open_copy(**settings).snapshot.fingerprint

    found = [
        fingerprint(),
        fingerprint(env="SHOP_TOKEN"),
        fingerprint(expose=".env"),
        fingerprint(connect=serve()),
    ]
    assert fingerprint(env="SHOP_TOKEN") == found[1]
    monkeypatch.setenv("SHOP_TOKEN", "another-value")
    Path(".env").write_text("KEY=another\n")
    assert len({*found, fingerprint(env="SHOP_TOKEN"), fingerprint(expose=".env")}) == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "NOT_SET"}, "--env NOT_SET names a variable that isn't set. Export it"),
        ({"env": "HOME"}, "has its own folder"),
        ({"expose": "missing"}, "--expose missing names nothing that exists"),
        ({"expose": "../outside"}, "leads outside the project"),
        ({"expose": ".."}, "leads outside the project"),
        ({"expose": "link.env"}, "leads outside the project"),
        ({"expose": "dead.sock"}, "For a socket, use --connect"),
        ({"connect": "./missing.sock"}, "names no Unix socket. Start the server"),
        ({"connect": "./"}, "Name the socket itself: .*dead.sock"),
        ({"connect": "./dead.sock"}, "Connection refused. Start the server"),
    ],
)
def test_a_bad_value_is_refused_with_its_remedy(open_copy, settings, message):
    make({"../outside": CANARY})
    Path("link.env").symlink_to("../outside")
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind("dead.sock")
    with pytest.raises(InputError, match=message):
        open_copy(False, **settings)


def test_a_port_where_nothing_listens_is_refused(open_copy):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"nothing listens on port .* Start the server"):
            open_copy(False, connect=unused.getsockname()[1])


def test_exposing_a_folder_follows_no_link_out_of_it(open_copy, tmp_path):
    make({"../outside": CANARY})
    for link in ("conf/link.env", "secrets/link"):
        Path(link).symlink_to(tmp_path / "outside")
    reads = ["length_of('conf/link.env')", "length_of('secrets/link')", "length_of('secrets/b.txt')"]
    assert values(open_copy(False, expose="."), *reads) == ["no", "no", "3"]
