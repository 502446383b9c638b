"""Signing in by OpenID Connect. The provider is simulated; tests/integration/e2e has a real one."""

import pytest
from joserfc.jwk import ECKey

from superagent_events.decisions import Forgotten, Paused, Reconsider, signed_by
from superagent_events.triggers import Trigger
from superagent_panel import doctor
from superagent_panel.auth.oidc import CLIENT_SECRET
from superagent_runtime.base.secrets import Secrets
from superagent_views.timeline.entries import entry_of
from tests.integration.panel.named import OLGA, named_team
from tests.integration.panel.visitor import words_of


@pytest.fixture
async def team(rig):
    async with named_team(rig) as team:
        yield team


async def test_only_a_valid_answer_about_someone_with_a_role_signs_in(team):
    browser, provider = await team.browser(), team.provider

    async def refused(status, words, **claims):
        response = await team.attempt(browser, **OLGA | claims)
        assert (response.status_code, words in words_of(response.text)) == (status, True), response.text
        assert not browser.http.cookies

    for claim, value in {"nonce": "old", "aud": "another", "iss": "http://127.0.0.1:1", "exp": 1}.items():
        await refused(502, "expired" if claim == "exp" else claim, **{claim: value})
    provider.signing_key = ECKey.generate_key("P-256")
    await refused(502, "signature")
    provider.signing_key, provider.userinfo = provider.key, {"sub": "2", "groups": ["shop"]}
    await refused(502, "sub does not match")
    provider.userinfo = {"email_verified": True}
    await refused(403, "O. Novak has no role", email_verified=False)
    await refused(403, "oidc:alice@example.com oidc:group:sales", email="alice@example.com", groups=["sales"])

    provider.claims = OLGA
    start = await browser.http.get("/sign-in/start", params={"back": "//elsewhere.invalid/"})
    callback = (await browser.http.get(start.headers["location"])).headers["location"]
    attempt, other = "; ".join(map("=".join, browser.http.cookies.items())), await team.browser()
    assert (await other.http.get(callback)).status_code == 400
    assert (await browser.http.get(callback.replace("state=", "state=0"))).status_code == 400
    declined = await other.http.get(
        callback.replace("code=", "error=access_denied&x="), headers={"Cookie": attempt}
    )
    assert "did not sign you in: access_denied" in declined.text
    admitted = await browser.http.get(callback)
    assert admitted.headers["location"] == "/" and "HttpOnly" in admitted.headers["set-cookie"]
    assert "invalid_grant" in (await other.http.get(callback, headers={"Cookie": attempt})).text

    provider.userinfo = {"email": OLGA["email"], "email_verified": True}  # Okta says it only here.
    await team.sign_in(sub="1", email=OLGA["email"], groups=[])
    for page in (
        await other.http.get(f"http://{team.address}//elsewhere.invalid/"),
        await team.attempt(
            other, "https://elsewhere.invalid/", sub="3", email="", email_verified=0, groups=[]
        ),
    ):
        assert page.status_code in (401, 403) and "elsewhere" not in page.text
    provider.userinfo = {"groups": "shop"}
    assert (await team.attempt(other, "/tickets?open=1", sub="2")).url.raw_path == b"/tickets?open=1"


async def test_a_session_ends_on_signing_out_with_age_and_with_its_role(team):
    rig, pool = team.rig, team.rig.runtime.pool
    leaving, ageing = await team.sign_in(**OLGA), await team.sign_in(**OLGA)
    cookie = "=".join(*leaving.http.cookies.items())
    assert (await leaving.http.get("/share")).status_code == 403
    assert (await leaving.http.post("/sign-in", data={"token": " "})).status_code == 401
    assert not (rig.runtime.state_dir / "panel-token").exists()
    assert b"lga" not in await pool.fetchval("SELECT identity FROM panel_access.people")

    form = await leaving.form("/", "pause")
    assert (await ageing.submit("pause", form)).status_code == 403
    await leaving.http.post("/sign-out", data=form)
    assert (await leaving.http.get("/", headers={"Cookie": cookie})).status_code == 401
    assert (await ageing.http.get("/")).status_code == 200
    form = await ageing.form("/new", "start")
    await pool.execute("UPDATE panel_access.people SET ends = now()")
    late = await ageing.submit("start", form, target="acme/shop", words="A <long> task")
    assert (late.status_code, "A &lt;long&gt; task" in late.text) == (401, True)

    olga = await team.sign_in(**OLGA)
    form = await olga.form("/", "pause")
    await rig.stop("router")
    team.configure()
    await rig.until(lambda _: not rig.runtime.config.policy.operators)
    assert (await olga.submit("pause", form)).status_code == (await olga.http.get("/")).status_code == 401


async def test_each_action_has_a_name_until_the_person_is_erased(team):
    rig, olga = team.rig, await team.sign_in(**OLGA)
    await team.note("Prices are in cents.")
    ignored = await team.write("Lunch?", by="mallory")
    form = await olga.form("/new", "start")

    for wrong, words in (
        ({"target": "acme/gone", "words": "<Keep> this"}, "&lt;Keep&gt; this"),
        ({}, "Choose one"),
    ):
        response = await olga.submit("start", form, **wrong)
        assert response.status_code == 409 and words in response.text
    assert "empty" in (await olga.submit("start", form, target="acme/shop", words=" ")).text
    for _ in range(2):
        started = await olga.submit("start", form, target="acme/shop", words="Round the totals")
        assert started.headers["location"] == "/tickets/T1"
    await team.work("T1")
    for action, target in (
        ("answer", "T1"),
        ("stop", "T1"),
        ("forget", "N1"),
        ("reconsider", ignored.id),
        ("pause", ""),
    ):
        assert (await olga.submit(action, form, target=target, words="Half even.")).status_code == 303

    async def actions():
        events = await rig.events(Trigger, Paused, Forgotten, Reconsider)
        return [entry_of(each).summary for each in events if signed_by(each.facts)]

    assert [each.startswith("Olga (oidc:") for each in await actions()] == [True] * 6
    assert team.world.payer(team.world.tickets["T1"], team.now()) == "person:Olga"
    assert "at the request of Olga (oidc:" in (await rig.cli("log", "--ticket", "T1")).stdout
    erased = await rig.cli("erase", "--person", "github:olga", "--yes")
    assert erased.returncode == 0, erased.stdout + erased.stderr
    assert [each.startswith("oidc:") for each in await actions()] == [True] * 6


async def test_doctor_names_what_is_wrong_with_the_client(team):
    runtime = team.rig.runtime

    async def finding(**environment):
        _, found = await doctor.check(
            runtime.config, Secrets(team.rig.secrets | environment), runtime.state_dir
        )
        return found.detail if found.fix else None

    assert await finding() is None
    assert CLIENT_SECRET in await finding(**{CLIENT_SECRET: ""})
    assert "invalid_client" in await finding(**{CLIENT_SECRET: "an-old-secret"})
    team.provider.refusal = {"error": "unauthorized_client", "error_description": "Bad client credentials"}
    assert "unauthorized_client" in await finding(**{CLIENT_SECRET: "an-old-secret"})
    team.provider.metadata = {"issuer": "http://127.0.0.1:1"}
    assert "does not match" in await finding()
    team.provider.metadata = {"token_endpoint": ""}
    assert "`token_endpoint` is missing" in await finding()
