import html
import io
import mimetypes
import re
import secrets
import shlex
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from werkzeug.serving import make_server

from skdiverse.cli import main
from skdiverse.curation import CriterionFilter, LabellingProject
from skdiverse.curation.review.server import create_app
from tests.curation.pools import blotches, two_kinds, write_images, write_pool
from tests.curation.review.serving import running_server

X, TRUTH = two_kinds(1500, noise=0.05)
CRITERION = "Is it <b>bright</b>?\n<script>alert(1)</script>"
EXCLUDED, ESCAPING, ABSOLUTE, NO_IMAGE = range(4)


@pytest.fixture
def pool(tmp_path):
    write_images(tmp_path / "photos", 10)
    blotches(0).save(tmp_path / "private.png")
    (tmp_path / "photos" / "notes.txt").write_text("private", "utf-8")
    paths = [f"{row % 10:03}.png" for row in range(len(X))]
    paths[1:4] = "../private.png", str(tmp_path / "private.png"), "notes.txt"
    metadata = {"path": paths, "width": [399] + [400] * (len(X) - 1), "height": 500}
    return write_pool(tmp_path / "pool", X, metadata, image_root="../photos")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "project"


def create(pool, folder, excluded=(EXCLUDED, ESCAPING, ABSOLUTE, NO_IMAGE)):
    exclude = np.isin(np.arange(len(X)), excluded)
    options = {"criterion": CRITERION, "n_clusters": 6, "exclude": exclude, "random_state": 0}
    return LabellingProject.create(pool, folder, **options)


def signed_in(app, name="a"):
    client = app.test_client()
    assert client.get("/?token=secret", follow_redirects=True).status_code == 200
    client.environ_base["HTTP_X_REVIEWER"] = name
    return client


def test_every_address_needs_the_token(pool, folder):
    project, app = create(pool, folder), create_app(folder, "secret")
    body = {"task": "image", "item": 9, "value": "yes"}
    for rule in app.url_map.iter_rules():
        path = rule.rule.replace("<int:row>", "9").replace("<path:filename>", "review.js")
        method = "POST" if "POST" in rule.methods else "GET"
        for query in ("", "?token=", "?token=secreT", "?token=é"):
            response = app.test_client().open(
                path + query, method=method, json=body, headers={"X-Reviewer": "a"}
            )
            assert response.status_code == 403
            assert "Set-Cookie" not in response.headers
    assert signed_in(app).post("/label/calibrate", data={"a": "form"}).status_code == 415
    assert project.store.count("image") == 0


def test_scripts_are_served_as_scripts_whatever_the_system_calls_them(pool, folder):
    create(pool, folder)
    mimetypes.add_type("text/plain", ".js")  # as the registry does on some Windows machines
    with signed_in(create_app(folder, "secret")).get("/static/review.js") as response:
        assert response.mimetype == "text/javascript"


def test_only_the_projects_images_are_served(pool, folder):
    create(pool, folder, excluded=[EXCLUDED])
    client = signed_in(create_app(folder, "secret"))
    assert Image.open(io.BytesIO(client.get("/label/image/9?size=24").data)).size == (24, 20)
    refusals = {EXCLUDED: 404, ESCAPING: 403, ABSOLUTE: 403, NO_IMAGE: 404, len(X): 404, -1: 404}
    refusals |= {"../../private.png": 404, "..%2F..%2Fprivate.png": 404}
    assert {row: client.get(f"/label/image/{row}").status_code for row in refusals} == refusals
    for path in ("/static/../server.py", "/static/%2e%2e/server.py", "/review.sqlite"):
        assert client.get(path).status_code == 404


def test_two_reviewers_get_different_questions_and_cannot_overwrite(pool, folder):
    project, app = create(pool, folder), create_app(folder, "secret")
    a, b = signed_in(app, "a"), signed_in(app, "b")
    asked = [c.post("/label/next", json={"task": "cluster", "queued": []}).json for c in (a, b)]
    assert [[q["item"] for q in view["batch"]] for view in asked] == [[0, 1, 2, 3], [4, 5]]
    answer = {"task": "cluster", "item": 0, "value": "yes"}
    assert a.post("/label/answer", json=answer).json["done"] == 1
    assert b.post("/label/answer", json={**answer, "value": "no"}).status_code == 409
    for wrong in ({"item": 6}, {"item": "0"}, {"item": True}, {"value": "perhaps"}, {"task": "x"}):
        assert a.post("/label/answer", json={**answer, **wrong}).status_code == 400
    assert project.store.values("cluster") == {0: "yes"}


def test_undo_takes_back_the_pages_answers_but_no_batch_from_python(pool, folder):
    project, client = create(pool, folder), signed_in(create_app(folder, "secret"))
    project.tell(np.arange(4, 104), TRUTH[4:104], reviewer="a")
    client.post("/label/skip-clusters", json={})
    client.post("/label/answer", json={"task": "image", "item": 200, "value": "no"})
    assert client.post("/label/undo", json={}).json["undone"] == ["no"]
    assert client.post("/label/undo", json={}).json["undone"] == ["mixed"] * 6
    assert "100 answers" in client.post("/label/undo", json={}).json["error"]
    assert (project.store.count("image"), project.store.count("cluster")) == (100, 0)


def test_the_command_on_the_page_can_be_pasted(pool, tmp_path):
    create(pool, folder := tmp_path / "Zoë's $first try")
    text = signed_in(create_app(folder, "secret")).get("/label/").text
    command = html.unescape(re.search("<code>(.*)</code>", text)[1])
    assert shlex.split(command) == ["skdiverse", "review", folder.as_posix(), "--apply"]


@contextmanager
def served(folder, port=0):
    """Yield the link to a server in this process."""
    token = secrets.token_hex(8)
    server = make_server("127.0.0.1", port, create_app(folder, token), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}/?token={token}&reviewer=a"
    finally:
        server.shutdown()
        server.server_close()


def test_an_old_tab_never_saves_into_the_next_project_on_its_port(page, pool, tmp_path):
    first, second = (create(pool, tmp_path / name) for name in ("first", "second"))
    with served(tmp_path / "first") as url:
        page.goto(url)
        cluster, port = shown(page), urlsplit(url).port
        image = page.locator("#question img").first.evaluate("image => image.src")
    page.keyboard.press("y")
    with served(tmp_path / "second", port) as url:
        page.request.get(url)  # replaces the cookie, as opening the link does
        page.locator("#notice:has-text('another project'), [data-state=saved]").wait_for()
        assert second.store.values("cluster") == {}
        assert page.request.get(image).status == 403
    with served(tmp_path / "first", port) as url:
        page.request.get(url)
        page.locator("[data-state=saved]").wait_for()
    assert first.store.values("cluster") == {cluster: "yes"}


def shown(page, other_than=None):
    """Wait for a question, and return its cluster or row."""
    question = page.locator(
        f"#question[data-item]:not([data-item='']):not([data-item='{other_than}'])"
    )
    return int(question.get_attribute("data-item"))


def answer(page, key, progress):
    item = shown(page)
    page.keyboard.press(key)
    page.locator("#progress-text", has_text=progress).wait_for()
    page.locator("#save-status[data-state=saved]").wait_for()
    return item


def test_labels_given_by_keyboard_survive_a_kill(page, pool, folder):
    create(pool, folder)
    marks, labels = {}, {}
    with running_server(folder) as server:
        assert urlsplit(server.url).hostname == "127.0.0.1"
        page.goto(server.url)
        page.locator("#name:focus").wait_for()
        page.keyboard.type("Zoë <i>\n")
        assert page.locator("aside h1, aside ul").all_inner_texts() == CRITERION.splitlines()
        for done, mark in enumerate(["yes", "no", "mixed", "no", "yes", "mixed"], 1):
            marks[answer(page, mark[0], f"{done} of 6" if done < 6 else "0 labelled")] = mark
        for done in range(1, 31):  # more than one batch
            row = shown(page)
            labels[answer(page, "y" if TRUTH[row] else "n", f"{done} labelled")] = bool(TRUTH[row])
        page.keyboard.press("u")
        page.locator("#last", has_text="Undone").wait_for()
        labels[row] = not labels[row]
        assert answer(page, "y" if labels[row] else "n", "30 labelled") == row
        page.locator("#question img").evaluate("image => image.decode()")
        assert page.errors == []
        assert {urlsplit(url).netloc for url in page.requests} == {urlsplit(server.url).netloc}

        server.kill()
        server.wait()
        unsaved = shown(page)
        page.keyboard.press("y")
        page.locator("#save-status", has_text="1 not saved").wait_for()

    project = LabellingProject(folder)
    assert (project.store.values("cluster"), project.store.values("image")) == (marks, labels)
    assert {decision.reviewer for decision in project.store.history("image")} == {"Zoë <i>"}
    project.store.close()

    with running_server(folder, "--port", urlsplit(server.url).port) as server:
        second_tab = page.context.new_page()
        second_tab.goto(f"{server.url}&reviewer=other")
        page.locator("#progress-text", has_text="31 labelled").wait_for()  # the old tab caught up
        assert shown(second_tab) not in {*labels, unsaved}
    assert LabellingProject(folder).store.values("image") == {**labels, unsaved: True}


@pytest.mark.filterwarnings("ignore:There are too few columns")
def test_from_a_pool_to_a_filtered_selection(page, pool, folder, capsys):
    with running_server(folder, "--pool", pool, "--precision", 0.8) as server:
        project = LabellingProject(folder)
        assert list(np.flatnonzero(project.excluded)) == [EXCLUDED]
        page.goto(f"{server.url}&reviewer=a")
        assert "watermark" in page.locator("aside").inner_text()
        shown(page)
        page.keyboard.press("s")
        page.locator("#images[aria-current]").wait_for()
        project.tell(np.arange(4, 200), TRUTH[4:200])
        page.keyboard.press("c")
        page.locator("#calibration[aria-current]").wait_for()
        assert main(["review", str(folder), "--apply"]) == 1
        assert "lack a label" in capsys.readouterr().err
        rows = np.setdiff1d(project.ask(1500), [shown(page)])
        project.tell(rows, TRUTH[rows])
        page.reload()
        page.keyboard.press("y" if TRUTH[shown(page)] else "n")
        page.locator("#verdict", has_text="The filter is ready").wait_for()

    assert main(["review", str(folder), "--apply"]) == 0
    assert "unfiltered pool" not in capsys.readouterr().out  # 8 columns give no coverage
    assert CriterionFilter.load(folder / "filter.json").precision.low >= 0.8
    picks = folder / "picks.csv"
    select = ["select", pool, "-n", 50, "--exclude", folder / "exclude.csv", "-o", picks]
    assert main(list(map(str, select))) == 0
    rows = pd.read_csv(picks)["row"]
    assert not project.exclude_mask()[rows].any()
    assert TRUTH[rows].mean() >= 0.8


def test_the_command_explains_what_it_cannot_do(pool, folder, capsys):
    def error(*words):
        assert main(["review", str(folder), *map(str, words)]) == 1
        return capsys.readouterr().err

    assert "nothing to review" in error()
    assert "lower --min-side" in error("--pool", pool, "--min-side", 999)
    assert not folder.exists()
    create(pool, folder)
    assert "--criterion is fixed" in error("--pool", pool, "--criterion", "Other?")


def test_apply_reports_the_coverage_of_the_kept_images(tmp_path, folder, capsys):
    wide = np.random.default_rng(0).normal(size=(1000, 100))
    wide[:500, 50:] = wide[500:, :50] = 0  # two halves in separate subspaces
    np.save(tmp_path / "wide.npy", wide)
    project = LabellingProject.create(tmp_path / "wide.npy", folder, n_clusters=2)
    project.tell(np.arange(1000), np.arange(1000) < 500)
    assert main(["review", str(folder), "--apply"]) == 0
    share = re.search(r"500 kept images cover (\S+)", capsys.readouterr().out)[1]
    assert float(share) == pytest.approx(0.5, abs=0.06)
