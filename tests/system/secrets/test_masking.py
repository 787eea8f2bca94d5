"""Stand-ins take the place of a secret in every spelling, and always give the same text back."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specloom.system.secrets.finding import Syntax
from specloom.system.secrets.masking import Masker

KEY = "q7Zp2LmX9vRt4KwB8nYc"


def knowing(secret):
    masker = Masker()
    masker.learn(f"password = {secret!r}", Syntax.CODE)
    return masker


@pytest.mark.parametrize("spell", [str, repr, json.dumps, lambda text: json.dumps(repr(text)), str.encode])
def test_a_secret_is_masked_with_no_label_however_it_is_escaped(spell):
    secret = "gr\u00fcn\\'tea\"pot"
    masker, text = knowing(secret), f"got {spell(secret)}"
    assert "tea" not in masker.mask(text)
    assert masker.restore(masker.mask(text)) == text


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"'{KEY[:6]}...{KEY[-7:]}' == 1", "'<secret-1>...<secret-2>' == 1"),
        (f"key='{KEY[:11]}\nnext", "key='<secret-1>\nnext"),
        (f"{KEY} and {KEY}", "<secret-1> and <secret-1>"),
    ],
)
def test_a_clipped_secret_is_masked(text, masked):
    assert knowing(KEY).mask(text) == masked


def test_a_word_that_a_secret_begins_with_is_left():
    assert knowing("password123").mask("return password\n") == "return password\n"
    assert knowing("password123").mask("clipped='password\n") == "clipped='<secret-1>\n"


def test_the_domain_that_a_secret_ends_with_is_left():
    assert knowing("jVgQr7@example.com").mask("jane@example.com wrote") == "jane@example.com wrote"


def test_the_stand_in_of_a_granted_value_is_no_secret():
    masker, text = Masker(), 't = \'export API_KEY="<hidden-1>"\\nDB_PASS="<hidden-2>"\''
    masker.learn(text)
    assert masker.mask(text) == text


def test_a_common_word_is_masked_only_as_a_value():
    text = "from app import admin\nlog_in('admin')  # as admin\npassword: admin\ndb://me:admin@host"
    assert knowing("admin").mask(text) == (
        "from app import admin\nlog_in('<secret-1>')  # as admin\npassword: <secret-1>\ndb://me:<secret-1>@host"
    )


def test_a_longer_word_is_masked_wherever_it_stands_alone():
    text = "def test_incorrect(): refused incorrect"
    assert knowing("incorrect").mask(text) == "def test_incorrect(): refused <secret-1>"


def test_the_users_own_text_is_never_taken_for_a_stand_in():
    masker, text = Masker(), f'HINT = "<secret-1>"\npassword = "{KEY}"'
    masker.learn(text)
    assert masker.mask(text) == 'HINT = "<secret-1>"\npassword = "<secret-2>"'
    assert masker.restore(masker.mask(text)) == text


def test_a_password_that_the_model_made_up_is_not_masked():
    masker = Masker()
    masker.allow(code := 'password = "made-up-1"')
    masker.learn(code)
    assert masker.mask(code) == code


def test_erasing_reaches_every_text_of_a_stored_value():
    value = {"results": [{"got": f"{KEY}!", "seconds": 1}], "kind": "ran"}
    assert knowing(KEY).erase(value) == {"results": [{"got": "<secret>!", "seconds": 1}], "kind": "ran"}


@given(
    st.lists(st.sampled_from([KEY, KEY[:9], KEY[5:], "...", "password=", "'", "\n", "admin", "<secret-1>"]))
)
def test_restoring_undoes_masking(pieces):
    masker, text = knowing(KEY), "".join(pieces)
    masker.learn(text)
    assert KEY not in masker.mask(text)
    assert masker.restore(masker.mask(text)) == text
