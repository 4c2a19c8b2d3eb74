"""Which values of a private file count as keys."""

import random
import string

import pytest

from ralph.workspace.known_secrets import KnownSecrets

KEY = "made_up_9f8e7d6c5b4a"


@pytest.mark.parametrize(
    "text",
    [
        f"API_KEY={KEY}",
        f"\ufeffAPI_KEY={KEY}\r\nDEBUG=1\r\n",
        f"DEBUG=1\rAPI_KEY={KEY}\r",
        f'  export API_KEY = "{KEY}"  # From the dashboard.\n',
    ],
)
def test_a_key_is_found_however_the_file_is_saved_or_typed(text):
    known = KnownSecrets()
    known.learn(text.encode())
    assert (known.keys, known.keys_in(f"key: '{KEY}'".encode())) == ({KEY: "API_KEY"}, {KEY})


@pytest.mark.parametrize(
    "line",
    ["SECRET_KEY_BASE={}", "apiKey={}", "GH_PAT=ghp_{}", "APP_KEY=base64:{}=", "DATABASE_URL=postgres://me:{}@db/shop"],
)
@pytest.mark.parametrize("alphabet", [string.ascii_letters + string.digits, "0123456789abcdef"])
def test_random_keys_are_found_under_the_usual_names(line, alphabet):
    choose, known = random.Random(1), KnownSecrets()
    known.learn("\n".join(line.format("".join(choose.choices(alphabet, k=32))) for _ in range(200)).encode())
    assert len(known.keys) == 200


@pytest.mark.parametrize(
    "text",
    [
        "//registry.example.com:8080/:_authToken=KEY",
        "production:\r\n  api_key: KEY # Rotated in May.\r\n",
        '{"client_id":"a1b2c3d4e5f6g7h8","client_secret":"KEY"}',
        "[pypi]\npassword = KEY",
        'db_password = "KEY"',
        "machine api.example.com\n  login me\n  password KEY\n",
        'login me machine api.example.com password "KEY"',
        "# Staging\r\ndb.example.com:5432:*:me:KEY\r\n",
        "\ufeffhttps://me:KEY@git.example.com\n",
    ],
)
def test_keys_are_found_in_other_formats(text):
    (known := KnownSecrets()).learn(text.replace("KEY", "z9y8x7w6v5u4t3").encode())
    assert list(known.keys) == ["z9y8x7w6v5u4t3"]
