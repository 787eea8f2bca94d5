"""What the first prompt of `fix` and `edit` shows of a project."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from fakes import Scripted, chat
from projects import make

import specloom
from specloom.core.diagnosis import Diagnosis, Error, Suspect
from specloom.core.policy import LARGE_BUDGETS
from specloom.core.task import Task
from specloom.python.codebase import Codebase
from specloom.strategies.changes.view import choose_views

ROOM = 12_000
SHOP = {
    "shop/__init__.py": "",
    "shop/cart.py": "def total(items):\n    return sum(items)\n\n\ndef count(items):\n    return len(items)\n",
    "shop/views.py": "def receipt(cart):\n    return open('shop/pages/slip.html').read()\n",
    "shop/pages/slip.html": "<h1>Thanks</h1>\n",
    "shop/pages/about.html": "<h1>Who we are</h1>\n",
    "shop/settings.toml": "currency = 'EUR'\n",
    "tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef basket():\n    return [5, 7]\n",
    "tests/test_cart.py": "from shop.cart import total\n\n\ndef test_total(basket):\n    assert total(basket) == 12\n",
    "tests/test_views.py": "from shop.views import receipt\n\n\ndef test_receipt():\n    assert receipt([])\n",
}


def filler(count, name="filler"):
    return "".join(f"def {name}_{number}():\n    return {number}\n\n\n" for number in range(count))


def view_of(files, request="", diagnoses=(), model_class="large", room=ROOM, **fields):
    data = {path: text.encode() for path, text in files.items()}

    def is_test(path):
        return path.startswith("tests/")

    codebase = Codebase(list(data), data.__getitem__, is_test, size=lambda path: len(data[path]))
    task = Task(request, kind="change", mends_tests=bool(diagnoses), **fields)
    tests = [diagnosis.node for diagnosis in diagnoses]
    return choose_views(codebase, task, None, tests, diagnoses, room, model_class)[0]


def test_files_are_shown_whole_with_the_likeliest_first():
    shown = view_of(SHOP, "round the total").briefing.files
    assert next(iter(shown)) == "shop/cart.py"
    assert (shown["shop/cart.py"], shown["shop/views.py"]) == (
        SHOP["shop/cart.py"].strip(),
        SHOP["shop/views.py"].strip(),
    )


def test_a_long_file_is_shown_by_its_likeliest_definitions_with_their_tables_and_constructors():
    table = "RATES = {\n" + "".join(f"    'zone{number}': {number},\n" for number in range(20)) + "}\n"
    constructor = "    def __init__(self, zone):\n        self.zone = zone.lower()\n"
    method = "    def surcharge(self):\n        return RATES[self.zone]\n"
    code = (
        f"import math\n\n{filler(600)}{table}\n\n{filler(600, 'more')}class Parcel:\n{constructor}\n{method}"
    )
    view = view_of({**SHOP, "shop/post.py": code}, "double the surcharge")
    for part in ("import math", table, constructor, method):
        assert part.rstrip() in view.briefing.files["shop/post.py"]
    assert "def total(items)" in view.text
    assert len(view.text) < ROOM * 1.1


@pytest.mark.parametrize(
    ("request_", "path"),
    [
        ("greet the buyer in receipt()", "shop/pages/slip.html"),
        ("change the currency to dollars", "shop/settings.toml"),
        ("add our address to about.html", "shop/pages/about.html"),
    ],
)
def test_a_file_that_is_not_python_is_shown_if_it_matches(request_, path):
    assert path in view_of(SHOP, request_).briefing.files
    assert path not in view_of(SHOP, "round the total").briefing.files


def test_data_and_hidden_and_binary_files_are_not_shown_unasked():
    rows = "".join(f"buyer{number},EUR\n" for number in range(50))
    files = {**SHOP, "currency.csv": rows, ".currency": "currency\n", "currency.png": "currency\0"}
    shown = view_of(files, "change the currency").briefing.files
    assert not {"currency.csv", ".currency", "currency.png"} & shown.keys()
    text = view_of(files, "read currency.csv and currency.png").text
    assert ("buyer0" in text, "buyer49" in text, "\0" in text) == (True, False, False)


def test_the_nearest_test_file_comes_with_its_conftest():
    shown = view_of(SHOP, "round the total").briefing.files
    assert [path for path in shown if path.startswith("tests/")] == [
        "tests/test_cart.py",
        "tests/conftest.py",
    ]


def test_the_listing_has_every_file_or_says_how_many_folders_it_lacks():
    assert "shop/pages/: about.html, slip.html" in view_of(SHOP, "round the total").text
    many = {f"plugins/plugin{number}/logo.txt": "" for number in range(500)}
    listing = view_of({**SHOP, **many}, "round the total").briefing.listing
    assert "shop/: __init__.py, cart.py" in listing
    assert listing.splitlines()[-1].startswith("Folders not listed: ")
    assert len(listing) < ROOM / 10


CROWDED = {**SHOP, **{f"shop/part{number}.py": filler(150, f"step{number}") for number in range(50)}}


def test_an_earlier_turn_points_at_its_files():
    earlier = ("Request: speed it up\nChanged: shop/part37.py",)
    assert "shop/part37.py" not in view_of(CROWDED, "now log it too").briefing.files
    shown = view_of(CROWDED, "now log it too", earlier=earlier).briefing.files
    assert shown["shop/part37.py"] == CROWDED["shop/part37.py"].strip()
    assert view_of(CROWDED, "now round the total", earlier=earlier).focus[0].path == "shop/cart.py"


def test_a_pasted_traceback_and_the_lines_that_a_test_ran_point_at_their_files():
    pasted = view_of(CROWDED, 'File "/srv/app/shop/part41.py", line 10, in x\nValueError')
    assert pasted.focus[0].member.name == "step41_2"
    diagnosis = Diagnosis(
        "tests/test_cart.py::test_total", Error("no"), None, (Suspect("shop/part9.py", 6, 1),)
    )
    shown = view_of(CROWDED, diagnoses=[diagnosis]).briefing.files
    assert shown["shop/part9.py"] == CROWDED["shop/part9.py"].strip()


def test_a_small_model_gets_only_the_definition():
    view = view_of(SHOP, "round the total", model_class="small", room=3_000)
    assert ("def total" in view.text, "def count" in view.text) == (True, False)
    assert (list(view.briefing.files), view.briefing.listing) == (["shop/cart.py"], "")


def test_the_prompt_is_the_same_in_every_process():
    request = "round the total of step7_3 in the receipt, whatever the currency"
    code = f"from test_view import *; print(view_of(CROWDED, {request!r}).text)"
    folders = os.pathsep.join(map(str, Path(__file__).parents[:2]))
    prompts = set()
    for seed in ("1", "2"):
        environment = {**os.environ, "PYTHONHASHSEED": seed, "PYTHONPATH": folders}
        prompts.add(subprocess.check_output([sys.executable, "-c", code], env=environment))
    assert len(prompts) == 1


def test_a_withheld_file_is_neither_shown_nor_listed():
    secrets = {"shop/credentials.toml": "currency = 'canary'\n", "secrets.py": "CURRENCY = 'canary'\n"}
    make({**SHOP, **secrets, "conftest.py": ""})
    model = Scripted("No.")
    specloom.edit("read the currency from credentials.toml", model=model, no_cache=True, max_calls=1)
    assert "currency = 'EUR'" in model.prompts[0]
    assert ("canary" in model.prompts[0], "secrets.py" in model.prompts[0]) == (False, False)


def test_a_password_in_a_settings_file_is_masked():
    make({**SHOP, "shop/bank.ini": "currency = EUR\npassword = canary\n", "conftest.py": ""})
    model = Scripted("No.")
    specloom.edit("change the currency", model=model, no_cache=True, max_calls=1)
    assert ("currency = EUR" in model.prompts[0], "canary" in model.prompts[0]) == (True, False)


def test_a_server_s_window_leaves_room_for_looking_around(cli, server):
    make({**CROWDED, "conftest.py": ""})
    server.answers = [chat("No.")]
    cli("edit", "round the total", "--window", 16_000, "--max-calls", 1, *server.flags)
    assert 12_000 < len(server.bodies[0]["messages"][0]["content"]) < 16_000 * 3 / 2


def test_the_default_budget_covers_a_first_prompt_and_fifteen_long_looks():
    assert LARGE_BUDGETS.change_tokens > LARGE_BUDGETS.briefing_characters / 3 + 15 * 4_000
