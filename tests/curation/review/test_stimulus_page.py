"""The review of candidate pools: its requests, and the page itself in Chromium."""

from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from skdiverse.curation.review.server import create_app
from skdiverse.curation.stimulus_set import StimulusSet
from tests.curation.pools import blotches, write_pool
from tests.curation.review.serving import running_server
from tests.curation.stimulus_set.conftest import no_report  # noqa: F401
from tests.curation.stimulus_set.studies import cloud, image_study, review_all

pytestmark = pytest.mark.usefixtures("no_report")

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


def started(tmp_path, metadata=None, flag_captions=None, **settings):
    study = image_study(tmp_path, 400, metadata, **settings)
    stimuli = StimulusSet(study, tmp_path / "p", flag_captions=flag_captions)
    stimuli.run()
    return stimuli


def poster(app, name):
    client = app.test_client()

    def post(path, **body):
        return client.post(f"/pools/{path}?token=t", json=body, headers={"X-Reviewer": name})

    return post


def decide(post, batch, rejected=False):
    images = {
        image["id"]: {"rejected": rejected} for image in batch["images"] if not image["fixed"]
    }
    return post("decide", batch=[batch["round"], batch["pool"]], images=images, seen=batch["seen"])


def test_five_reviewers_at_once_decide_each_pool_once(tmp_path):
    stimuli = started(tmp_path, n_unique=30)
    app = create_app(tmp_path / "p", "t")

    def work(name):
        post, done = poster(app, name), []
        while batches := post("next", held=[]).json["batches"]:
            assert decide(post, batches[0]).status_code == 200
            done.append(batches[0]["pool"])
        return done

    with ThreadPoolExecutor(5) as reviewers:
        pools = [pool for done in reviewers.map(work, "abcde") for pool in done]
    assert sorted(pools) == list(range(1, 35))
    assert stimuli.run().done


def test_a_conflict_and_bad_requests_change_nothing(tmp_path):
    stimuli = started(tmp_path)
    app = create_app(tmp_path / "p", "t")
    first, second = poster(app, "first"), poster(app, "second")
    batch = first("next", held=[]).json["batches"][0]
    assert decide(first, batch).json == {"done": 1, "total": 9}
    refusal = decide(second, batch, rejected=True)
    assert (refusal.status_code, refusal.json["error"][:20]) == (409, "first decided pool 1")
    assert decide(second, {**batch, "pool": 2}).status_code == 409
    assert decide(second, {**batch, "pool": 99}).status_code == 400
    assert second("next", held=["1"]).status_code == 400
    assert second("undo").json["batches"] == []
    assert app.test_client().get("/pools/image/5?token=t").status_code == 404
    assert stimuli.review().verdicts().accepted.tolist() == [True] * 10 + [False] * 80


def test_only_decisions_that_were_shown_are_overruled(tmp_path):
    stimuli = started(tmp_path)
    app = create_app(tmp_path / "p", "t")
    first, second, third = (poster(app, name) for name in ("first", "second", "third"))
    decide(first, first("next", held=[]).json["batches"][0])
    [shown] = app.test_client().get("/pools/pool?number=1&token=t").json["batches"]
    assert decide(second, shown, rejected=True).status_code == 200
    assert decide(third, shown).status_code == 409
    assert not stimuli.review().verdicts().accepted.any()


def test_undo_does_not_reach_images_that_a_rebuild_moved_off_the_screen(tmp_path):
    stimuli = started(tmp_path)
    review_all(stimuli)
    earlier = stimuli.review().store.values("stimulus")
    StimulusSet(stimuli.study.as_settings() | {"n_candidates": 4}, tmp_path / "p").run(rebuild=True)
    assert poster(create_app(tmp_path / "p", "t"), "script")("undo").status_code == 409
    assert stimuli.review().store.values("stimulus") == earlier


def test_a_running_server_sees_a_scripts_decisions_and_the_next_round(tmp_path):
    stimuli = started(tmp_path)
    post = poster(create_app(tmp_path / "p", "t"), "first")
    review_all(stimuli, lambda batch: batch.rows[1:])
    assert post("next", held=[]).json == {"batches": [], "done": 9, "total": 9}
    stimuli.run()
    batch = post("next", held=[]).json["batches"][0]
    assert (batch["round"], batch["images"][0]["fixed"]) == (2, True)
    assert decide(post, batch).status_code == 200


@pytest.mark.parametrize(("n_flagged", "warning"), [(10, 0), (11, 11)])
def test_more_than_ten_flagged_captions_give_a_warning(tmp_path, n_flagged, warning):
    stimuli = started(tmp_path, {"caption": list(map(str, range(400)))}, participants=5)
    unsafe = set(map(str, stimuli.review().pending()[0].rows[:n_flagged]))
    StimulusSet.open(tmp_path / "p", flag_captions=lambda texts: [t in unsafe for t in texts]).run()
    batches = poster(create_app(tmp_path / "p", "t"), "first")("next", held=[]).json["batches"]
    assert [batch["warning"] for batch in batches] == [warning, 0, 0]


def test_a_warning_covers_the_pools_later_rounds_and_the_sheet_of_pairs(tmp_path):
    stimuli = started(tmp_path, {"caption": list(map(str, range(400)))})
    sheet = tmp_path / "p" / "closest-pairs.html"
    assert b"base64" in sheet.read_bytes()
    unsafe = set(map(str, stimuli.review().offers.row))
    stimuli = StimulusSet.open(tmp_path / "p", flag_captions=lambda ts: [t in unsafe for t in ts])
    stimuli.run()
    assert b"base64" not in sheet.read_bytes()
    review_all(stimuli, lambda batch: batch.rows)
    stimuli.run()
    batch = poster(create_app(tmp_path / "p", "t"), "first")("next", held=[]).json["batches"][0]
    assert (batch["round"], batch["warning"]) == (2, 10)


def wait_for_pool(page, pool):
    page.wait_for_selector(f'#pool[data-batch="1/{pool}"][data-ready="true"]')


def drag(page, selector, dx, dy):
    """Drag an element by some pixels of the 48 x 40 image."""
    scale = page.locator("#large .picture").bounding_box()["width"] / 48
    box = page.locator(selector).bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + dx * scale, y + dy * scale, steps=3)
    page.mouse.up()


def test_from_image_files_through_the_page_to_hdf5(tmp_path, page):
    metadata = {"caption": [MARKUP] * 400, "url": ["https://free.org/<b>", "https://x.org"] * 200}
    criteria = ["<i>Sharp</i>"]
    stimuli = started(
        tmp_path, metadata, free_hosts=["free.org"], criteria=criteria, n_prototypes=8
    )
    review = stimuli.review()
    batches = review.pending()
    (tmp_path / "pool" / "photos" / f"{batches[3].rows[4]:03}.png").write_text("no image", "utf-8")

    with running_server(tmp_path / "p") as server:
        page.goto(f"{server.url}&reviewer=first")
        wait_for_pool(page, 1)
        assert page.text_content("#caption") == MARKUP
        assert page.locator("#brief li").all_text_contents() == criteria
        assert page.locator("main b, main i, main img[onerror]").count() == 0
        assert page.locator(".tile.free").count() == sum(r % 2 == 0 for r in batches[0].rows)

        # Keep two images only, so that the cropped prototype is sure to be used.
        drag(page, "#large .handle", -20, -20)
        drag(page, "#large .crop", 21, 13)
        page.keyboard.press("ArrowRight")
        for _ in range(8):
            page.keyboard.press("ArrowRight")
            page.keyboard.press("Space")
        page.keyboard.press("Enter")
        wait_for_pool(page, 2)

        page.keyboard.press("x")
        wait_for_pool(page, 3)
        page.keyboard.press("u")
        wait_for_pool(page, 2)
        assert page.locator(".tile.rejected").count() == 10
        for tile in page.locator(".tile").all()[1:]:
            tile.click()
        page.keyboard.press("f")
        page.keyboard.press("Enter")

        for pool in range(3, 9):  # a good pool takes one key
            wait_for_pool(page, pool)
            page.keyboard.press("Enter")
        page.wait_for_selector("text=Every pool is reviewed")
        assert page.text_content("#save-status") == "Saved"
        server.kill()

    assert [error for error in page.errors if "404" not in error and "ERR_CONN" not in error] == []
    verdicts = review.verdicts()
    rejected = [*batches[0].rows[2:], batches[1].prototype, batches[3].rows[4]]
    assert review.offers.row[~verdicts.accepted].tolist() == rejected
    assert review.offers.row[verdicts.flagged].tolist() == [batches[1].prototype]
    assert stimuli.run().done
    with h5py.File(tmp_path / "p" / "stimuli.h5") as file:
        pixels = file["images"][file["row"][:].tolist().index(batches[0].prototype)]
    original = blotches(batches[0].prototype)
    assert np.array_equal(pixels, np.asarray(original)[13:33, 25:45])
    assert not np.array_equal(pixels, original.crop((4, 0, 44, 40)).resize((20, 20), Image.LANCZOS))


def test_file_names_stay_text_in_the_page_and_the_manifest(tmp_path, page):
    names = ["=SUM(1,2).png", "@é 'a';b.png", "-&lt;b&gt; #%41.png", "007", "{{ 1 }}.png"]
    # Windows allows no such file, but the metadata of a pool may still name one.
    missing = f"{MARKUP}.png"
    pool = write_pool(tmp_path / "pool", cloud(6), {"path": [*names, missing]})
    for seed, name in enumerate(names):
        blotches(seed).save(pool / name, "PNG")
    counts = {"participants": 5, "n_shared": 0, "n_unique": 1, "n_prototypes": 1}
    stimuli = StimulusSet({"pool": pool, **counts, "image_size": 8}, tmp_path / "p")
    stimuli.run()

    with running_server(tmp_path / "p") as server:
        page.goto(f"{server.url}&reviewer=first")
        wait_for_pool(page, 1)
        for i, row in enumerate(stimuli.review().pending()[0].rows):
            page.locator(".tile").nth(i).click(button="right")
            assert page.text_content("#name-line").split(" · ")[0] == [*names, missing][row]
            assert page.locator("main b, main img[onerror]").count() == 0
        page.keyboard.press("Enter")
        page.wait_for_selector("text=Every pool is reviewed")

    assert stimuli.run().done
    assert stimuli.manifest.sort_values("row")["path"].tolist() == names
    table = pd.read_csv(tmp_path / "p" / "manifest.csv", dtype={"path": str}).sort_values("row")
    assert table["path"].tolist() == [f"'{name}" for name in names[:3]] + names[3:]
    assert "<b>" not in (tmp_path / "p" / "closest-pairs.html").read_text("utf-8")


def test_a_flagged_pool_is_not_even_fetched_until_it_is_asked_for(tmp_path, page):
    stimuli = started(tmp_path, {"caption": ["x"] * 400}, lambda texts: [True] * len(texts))
    with running_server(tmp_path / "p") as server:
        page.goto(f"{server.url}&reviewer=first")
        page.wait_for_selector("text=10 of its captions were flagged")
        page.keyboard.press("Enter")
        page.keyboard.press("x")
        page.wait_for_selector('#save-status[data-state="saved"]')
        assert not [url for url in page.requests if "/image/" in url]
        page.keyboard.press("s")
        wait_for_pool(page, 2)
        page.keyboard.press("-")
        page.keyboard.press("Shift+ArrowRight")
        page.keyboard.press("Enter")
        page.wait_for_selector("text=2 of 9 pools")

        page.once("dialog", lambda dialog: dialog.accept("1"))
        page.keyboard.press("g")
        page.wait_for_selector("text=Pool 1 · decided by first")
    verdicts = stimuli.review().verdicts()
    assert verdicts.accepted[verdicts.decided].tolist() == [False] * 10 + [True] * 10
    assert verdicts.crops == {10: (7, 1, 38)}
    assert b"base64" not in (tmp_path / "p" / "closest-pairs.html").read_bytes()
