"""Firebase sign-in: through the Auth emulator, and with signed tokens, which it does not make."""

import secrets
import time
from urllib.parse import urlsplit

import httpx2
import pytest

from metacortex.domain.access import Space
from metacortex.domain.errors import Misconfigured
from metacortex.settings import parse_settings
from metacortex.web.credentials import identify
from tests.support._oauth import App, press, query_of, self_signed, stay_home, words
from tests.support.browser import accessibility_faults
from tests.support.node import start_script
from tests.support.servers import listening

PROJECT = "demo-metacortex"
PASSWORD = "a password for the emulator"
SETTINGS = {
    "METACORTEX_FIREBASE_PROJECT": PROJECT,
    "METACORTEX_FIREBASE_API_KEY": "web-key",
    "METACORTEX_FIREBASE_USERS": "Keeper@mill.example=owner, ada@mill.example = mill/ada, "
    "new@mill.example=mill/new, guest@mill.example=mill/guest/chat",
}


@pytest.fixture(scope="module")
def auth_emulator(tmp_path_factory):
    # An empty configuration has not agreed to telemetry.
    empty = str(tmp_path_factory.mktemp("firebase"))
    with start_script(
        "auth-emulator.cjs", "firebase-tools", PROJECT, XDG_CONFIG_HOME=empty
    ) as process:
        yield f"127.0.0.1:{int(process.stdout.readline())}"


@pytest.fixture
def firebase(auth_emulator, laptop, monkeypatch):
    """The emulator's own API, with no accounts yet."""
    monkeypatch.setenv("FIREBASE_AUTH_EMULATOR_HOST", auth_emulator)
    laptop.restart(**SETTINGS)
    owner = {"Authorization": "Bearer owner"}
    with httpx2.Client(base_url=f"http://{auth_emulator}", headers=owner, timeout=60) as api:
        api.delete(f"/emulator/v1/projects/{PROJECT}/accounts").raise_for_status()
        yield api


def account(firebase, email, verified=True):
    """Make an account, and give its ID token."""
    api, details = "/identitytoolkit.googleapis.com/v1", {"email": email, "password": PASSWORD}
    firebase.post(f"{api}/projects/{PROJECT}/accounts", json=details | {"emailVerified": verified})
    return firebase.post(f"{api}/accounts:signInWithPassword", json=details).json()["idToken"]


def sign_in(app, id_token):
    return app.consent("", form={"id_token": id_token})


def test_a_person_verifies_their_address_and_signs_in(laptop, firebase, page):
    from playwright.sync_api import expect

    account(firebase, "ada@mill.example", verified=False)
    posted = []
    with listening(laptop) as url:
        app = App(laptop, base=url)
        stay_home(page, url)
        page.on("request", lambda each: each.url.startswith(url) and posted.append(each.post_data))
        page.goto(url + app.url())
        page.get_by_label("Email").fill("ada@mill.example")
        for password, told in [("a slip", "Wrong email or password"), (PASSWORD, "Open the link")]:
            page.get_by_label("Password").fill(password)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text(told)
        assert accessibility_faults(page) == {}
        [mail] = firebase.get(f"/emulator/v1/projects/{PROJECT}/oobCodes").json()["oobCodes"]
        firebase.get(f"/emulator/action?{urlsplit(mail['oobLink']).query}").raise_for_status()
        tokens = app.redeem(query_of(press(page, "Allow"))["code"]).json
    assert identify(laptop.runtime, tokens["access_token"], "chat").space == Space("mill", "ada")
    [form] = filter(None, posted)
    assert "emulator" not in form and page.problems == []


def test_only_a_verified_address_on_the_list_signs_in_with_its_own_rights(laptop, firebase):
    chat, agent = App(laptop), App(laptop, "agent")
    guest = account(firebase, "guest@mill.example")
    for app, id_token, status in [
        (agent, account(firebase, "keeper@mill.example"), 303),
        (chat, guest, 303),
        (agent, guest, 403),
        (chat, account(firebase, "new@mill.example", verified=False), 403),
        (chat, account(firebase, "stranger@mill.example"), 403),
        (chat, "not.a.token", 403),
        (chat, "W10.W10.", 403),
    ]:
        assert sign_in(app, id_token).status_code == status


@pytest.mark.parametrize("users", ["keeper@mill.example=owner", "ada@mill.example=mill/other"])
def test_a_grant_ends_when_its_address_is_removed_or_moved(laptop, firebase, users):
    app = App(laptop)
    tokens = app.connect("", form={"id_token": account(firebase, "ada@mill.example")})
    assert app.is_connected(tokens)
    laptop.restart(METACORTEX_FIREBASE_USERS=users)
    assert not app.is_connected(tokens)


def test_the_emulators_unsigned_tokens_never_open_a_real_project(laptop, firebase):
    laptop.restart(METACORTEX_FIREBASE_PROJECT="mill-memory")
    response = sign_in(App(laptop), account(firebase, "ada@mill.example"))
    assert response.status_code == 503 and "FIREBASE_AUTH_EMULATOR_HOST" in words(response)


def test_without_the_emulator_a_token_needs_the_published_key(laptop, site, monkeypatch):
    from google.auth import crypt, jwt

    project, now = f"mill-{secrets.token_hex(4)}", int(time.time())
    (key, certificate), (other_key, _) = self_signed(), self_signed()
    monkeypatch.delenv("FIREBASE_AUTH_EMULATOR_HOST", raising=False)
    monkeypatch.setattr("firebase_admin._token_gen.ID_TOKEN_CERT_URI", f"{site.url}/keys")
    laptop.restart(**SETTINGS | {"METACORTEX_FIREBASE_PROJECT": ""}, GOOGLE_CLOUD_PROJECT=project)
    claims = {"iss": f"https://securetoken.google.com/{project}", "aud": project, "sub": "1"}
    claims |= {"iat": now, "exp": now + 3600, "email": "ada@mill.example", "email_verified": True}
    app = App(laptop)

    def status(key, **changes):
        token = jwt.encode(crypt.RSASigner.from_string(key, "k"), claims | changes)
        return sign_in(app, token.decode()).status_code

    assert status(key) == 503
    site.pages["/keys"] = {"k": certificate}
    assert status(key) == 303
    assert status(other_key) == 403
    assert status(key, aud="another-project") == 403
    assert status(key, iat=now - 7200, exp=now - 3600) == 403
    assert status(key, email="\u212aeeper@mill.example") == 403


def test_without_a_list_the_page_has_no_script_and_takes_no_id_token(laptop):
    app = App(laptop)
    assert "<script" not in app.page().text
    assert sign_in(app, "any.id.token").status_code == 403


@pytest.mark.parametrize(
    "changes",
    [
        {"METACORTEX_FIREBASE_USERS": "ada@mill.example"},
        {"METACORTEX_FIREBASE_USERS": "ada@mill.example=mill"},
        {"METACORTEX_FIREBASE_USERS": "ada@mill.example=mill/ /chat"},
        {"METACORTEX_FIREBASE_USERS": "ada@mill.example=mill/ada/default"},
        {"METACORTEX_FIREBASE_USERS": "ada@mill.example=mill/ada/misspelt"},
        {"METACORTEX_FIREBASE_USERS": "ada@mill.example=owner,ADA@mill.example=mill/ada"},
        {"METACORTEX_FIREBASE_API_KEY": ""},
        {"METACORTEX_FIREBASE_PROJECT": ""},
    ],
)
def test_a_list_that_is_unclear_or_cannot_work_stops_start_up(changes):
    with pytest.raises(Misconfigured, match="METACORTEX_FIREBASE_USERS"):
        parse_settings(SETTINGS | changes)
