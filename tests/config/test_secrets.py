import pytest

from asyncrl import imports, variables
from asyncrl.config.files import parse_yaml
from asyncrl.config.grid import parse_grid
from asyncrl.config.layers import to_layer
from asyncrl.config.secrets import concealed, hide, names_a_secret, redact, redact_word
from asyncrl.errors import InputError


@pytest.fixture(autouse=True)
def nothing_held(monkeypatch):
    monkeypatch.setattr(variables, "held", {})


def arriving(kwargs):
    return imports.arguments(lambda **_: None, "f", kwargs, "env.kwargs")


def test_which_keys_name_a_secret():
    secret = """password db_password PASSWD pwd dbPassword2 passphrase token authToken hf_token
        api_key apiKey APIKEY X-API-Key aws_secret_access_key client_secret credentials auth
        Authorization licence_key private_key openai_key dbpass token_prod"""
    plain = """key sort_key n_keys keyboard tokenizer max_tokens pad_token token_file password_path
        secret_name author passengers bypass compass passes auth_url client_id
        first_pass pass_reward secret_word"""
    assert [key for key in secret.split() if not names_a_secret(key)] == []
    assert [key for key in plain.split() if names_a_secret(key)] == []


@pytest.mark.parametrize(
    "kwargs",
    [
        {"password": "X9q"},
        {"password": "$X9q\\1 {}", "db": {"token": "X9q-2"}},
        {"auth": ("me", "X9q")},
        {"credentials": {"user": "X9q", "port": 5}},
        {"headers": [{"Authorization": "Bearer X9q"}]},
        {"logins": {1: "ftp://me:X9q@host"}},
        {"logins": {1: "a", "password": "X9q"}},
        {"url": "postgres://me:X9q@host:5432/db"},
        {"url": "redis://:p@ss/X9q@host"},
        {"url": "https://X9q@host/repository"},
        {"url": "https://host/data?year=2024&api_key=X9q&sig=X9q2#top"},
        {"odbc": "Server=host;Uid=me;Pwd=X9q;"},
        {"dsn": "host=a password='X9q too'"},
        {"arguments": ["--token", "X9q", "--password=X9q2", "--level", "3"]},
        {"password": 919191, "api_key": 9191919},
        {"headers": [("Authorization", "Bearer X9q"), "X-Api-Key: X9q"]},
        {"json": '{"password": "X9q", "user": "me"}', "command": "sim --token X9q --fast"},
        {"dsn": "me:X9q@tcp(host)/db", "odbc": "Pwd=two X9q;Uid=me"},
    ],
)
def test_a_secret_is_not_stored_and_still_arrives(kwargs):
    wrappers = [{"name": "a:b", "kwargs": kwargs}]
    stored = hide(
        to_layer({"env": {"kwargs": kwargs, "wrappers": wrappers}, "algo.kwargs": kwargs})
    )
    assert "X9q" not in repr(stored) and "919191" not in repr(stored)
    for section in (stored["env"], stored["env"]["wrappers"][0], stored["algo"]):
        assert arriving(section["kwargs"]) == kwargs
    assert concealed(stored) == (stored, {})


def test_what_is_no_secret_stays():
    kwargs = {
        "secret": 7,
        "player_token": "X",
        "token": None,
        "auth": False,
        "password": "",
        "mail": "me@host:1",
    }
    kwargs |= {"urls": ["https://host:8080/a@b?key_size=2", "ssh://git@host"], "sort": "key=2"}
    layer = to_layer({"env.kwargs": kwargs})
    assert concealed(layer) == (layer, {})


def test_a_reference_is_filled_in_or_says_what_to_set(monkeypatch):
    monkeypatch.setenv("SHOP", "12")
    given = {"a": "${env:SHOP}/x", "b": ["${env:SHOP:int}"], "c": "${SHOP}"}
    assert arriving(given) == {"a": "12/x", "b": [12], "c": "${SHOP}"}
    with pytest.raises(InputError, match=r"env.kwargs.a needs .* export NOT_SET=VALUE"):
        arriving({"a": "${env:NOT_SET}"})


def test_messages_and_command_lines_lose_their_secrets():
    hide(to_layer({"env.kwargs.password": "it's\\me"}))
    assert redact(repr(KeyError("it's\\me"))) == 'KeyError("${env:ASYNCRL_ENV_PASSWORD}")'
    assert redact_word("env.kwargs.token=x") == "env.kwargs.token=***"
    assert redact_word("url=a://me:x@host") == "url=a://me:***@host"
    with pytest.raises(InputError, match="has a secret") as refusal:
        parse_grid(["env.kwargs.token=X9q,X9r"], None)
    assert "X9" not in str(refusal.value)


@pytest.mark.parametrize("text", ["pw: *X9q", "pw: !X9q", "pw: X9q\npw: X9q"])
def test_a_mistyped_file_does_not_show_its_secret(text):
    with pytest.raises(InputError, match=r"mine\.yaml, line") as refusal:
        parse_yaml(text, "mine.yaml")
    assert "X9q" not in str(refusal.value)
