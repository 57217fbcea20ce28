"""Messages know the inputs that they name, and never take users' text for one."""

import copy
import pickle

import pytest

from mosstts import InputError
from mosstts.core.messages import Field, Message

FLAGS = {"top_p": "--top-p", "url": "--server"}


def test_a_placeholder_without_a_value_is_a_field():
    message = Message("{top_p} is {value:.1f}, not {typed!r}. Check {url} and {seed}.", value=1.26, typed="x")
    assert message == "top_p is 1.3, not 'x'. Check url and seed."
    assert message.spelled(FLAGS) == "--top-p is 1.3, not 'x'. Check --server and seed."
    assert message.field == "top_p"


@pytest.mark.parametrize("title", ["The url", "{url}", "{", "url"])
def test_users_text_stays_text(title):
    for message in (Message("{title}", title=title), Message.of(title)):
        assert message.spelled(FLAGS) == title
        assert message.field is None


def test_fields_survive_nesting():
    inner = Message("lower {name}", name=Field("top_p"))
    outer = Message("Memory ran out: {remedy}.", remedy=inner)
    assert outer.spelled(FLAGS) == "Memory ran out: lower --top-p."
    assert Message.of(outer).field == "top_p"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_an_error_keeps_its_fields_and_braces_when_it_is_copied(duplicate):
    error = duplicate(InputError(Message("{url} has {typed}.", typed="{top_p}")))
    assert str(error) == "url has {top_p}."
    assert error.field == "url"
    assert error.message.spelled(FLAGS) == "--server has {top_p}."


def test_an_error_from_a_plain_string_has_no_field():
    assert InputError("The url is wrong.").field is None
