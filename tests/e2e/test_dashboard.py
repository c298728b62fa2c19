"""The dashboard in a real browser, with real jobs, as a user with the role edit."""

import pytest
from playwright.sync_api import expect

from tests.cluster import wait_until
from tests.dashboard.browser import chromium, dashboard, picture, watched_page
from tests.jobs import job, python

pytestmark = pytest.mark.stand_in("it sees only the API, and the browser runs outside the nodes")

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script></div> &amp; {{ 7*7 }}"
TRAINS = """
for step in range(1, 41):
    report(step=step, steps=40, loss=float(sys.argv[1]) + 1 / step, accuracy=step / 50)
print("trained with", sys.argv[1])
"""


@pytest.fixture
def page(client):
    with chromium() as browser, dashboard() as served, watched_page(browser, served.address) as page:
        yield page


def test_a_job_appears_by_itself_and_its_page_follows_it_to_its_failure_with_markup_as_text(page, client, volume):
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    picture(page, "empty")
    fails = f"""
    report(step=1 + attempt, **{{"<b>loss": 1.0}})
    print("\\x1b[31m" + {MARKUP!r}, "from rank", rank, flush=True)
    wait_for(f"fail-{{attempt}}" if rank else "never")
    raise RuntimeError({MARKUP!r})
    """
    spec = {"trainer": {"replicas": 2}, "volume": {"output": "out"}, "recovery": {"maxRestarts": 1}}
    client.submit(job("brittle", command=python(fails), **spec))
    page.get_by_role("link", name="brittle").click()
    expect(page.locator(".ranks .running")).to_have_count(2)
    expect(page.locator("#lines")).to_contain_text(f"{MARKUP} from rank 0")
    page.locator(".ranks a").last.click()
    expect(page.locator("#lines")).to_contain_text(f"{MARKUP} from rank 1")
    volume.write("out/fail-0")
    volume.write("out/fail-1")
    expect(page.locator("#diagnosis .badge")).to_contain_text("Failed")
    expect(page.locator("#diagnosis pre")).to_contain_text(f"RuntimeError: {MARKUP}")
    expect(page.locator("#lines")).to_contain_text(f"RuntimeError: {MARKUP}")
    expect(page.locator(".attempt > span:first-child")).to_have_text(["Attempt 0", "Attempt 1"])
    expect(page.locator(".ranks .failed")).to_have_text("1")
    assert not page.locator("main img, main script, figcaption b, .tile small b").count()
    picture(page, "failed")


def test_a_job_and_a_past_run_are_compared(page, client, volume):
    for name, rate in (("kept", "0.5"), ("gone", "0.25")):
        client.submit(job(name, command=python(TRAINS), args=[rate], env=[{"name": "SAME", "value": "1"}], volume={}))
    assert [each.status.phase for each in client.as_completed()] == ["Succeeded"] * 2
    page.get_by_label("Compare kept").check()
    wait_until(
        lambda: any(path.endswith("job.json") for path in volume.files(client.get("gone").output_dir)), "its end"
    )
    client.delete("gone")
    expect(page.get_by_label("Compare gone")).to_have_count(0)
    expect(page.get_by_label("Compare kept")).to_be_checked()
    page.get_by_role("link", name="Past runs").click()
    page.get_by_label("Compare gone").check()
    picture(page, "past")
    page.get_by_role("link", name="Compare 2").click()
    expect(page.locator("figcaption")).to_have_text(["loss by step", "accuracy by step"])
    expect(page.locator("figure .run")).to_have_count(4)
    expect(page.locator("tr", has_text="loss").locator("td")).to_have_text(["0.525 best 0.525", "0.275 best 0.275"])
    expect(page.locator("tr code")).to_have_text(["args[0]", "0.5", "0.25"])
    picture(page, "compare")
    page.get_by_role("link", name="gone").click()
    expect(page.locator("#lines")).to_contain_text("trained with 0.25")
    expect(page.locator("figure")).to_have_count(2)
