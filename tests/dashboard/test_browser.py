"""The dashboard in a real browser, on a cluster with no operator, which may be filled and stopped at no cost."""

import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from paddlecrew import Client
from paddlecrew.kube.api import path_of
from tests.cluster import Cluster
from tests.dashboard.browser import chromium, dashboard, picture, watched_page
from tests.jobs import ROOT, job

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), nodes=1) as cluster:
        cluster.kubectl("create", "-f", str(ROOT / "crds/trainingjobs.yaml"))
        cluster.kubectl("wait", "--for=condition=Established", "--timeout=120s", "crd", "--all")
        yield cluster


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def client(cluster):
    cluster.create_namespace(name := f"test-{uuid.uuid4().hex[:8]}")
    with Client(name, kubeconfig=cluster.kubeconfig) as client:
        yield client


@pytest.fixture
def served(cluster, client):
    with dashboard("-n", client.namespace, "--kubeconfig", cluster.kubeconfig) as served:
        yield served


@pytest.fixture
def page(browser, served):
    with watched_page(browser, served.address) as page:
        yield page


def test_a_thousand_jobs_come_in_pages_and_can_be_searched(page, client):
    def create(number):
        document = job(f"job-{number:03}")
        document["metadata"]["labels"] = {"tens": str(number // 10)}
        client.connection.request("POST", path_of("trainingjobs", client.namespace), document)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, range(1000)))
    expect(page.locator("#phases")).to_contain_text("All 1000")
    page.get_by_role("link", name="Name").click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".name > a")).to_have_text([f"job-{number}" for number in range(100, 200)])
    expect(page.locator(".pager")).to_contain_text("Page 2 of 10")
    picture(page, "thousand")
    page.get_by_role("searchbox").fill("TENS=42")
    page.keyboard.press("Enter")
    expect(page.locator(".name > a")).to_have_text([f"job-{number}" for number in range(420, 430)])


def test_a_page_keeps_what_it_knew_while_the_api_server_is_away_and_says_so(page, browser, served, client, cluster):
    client.submit(job("before"))
    expect(page.get_by_role("link", name="before")).to_be_visible()
    late = browser.new_page()
    with cluster.api_server_down():
        expect(page.get_by_role("alert")).to_contain_text("cannot reach the cluster")
        expect(page.get_by_role("link", name="before")).to_be_visible()
        picture(page, "away")
        assert late.goto(served.address).status == 502
        expect(late.locator("#problem")).to_contain_text("cannot reach the cluster")
    expect(late.get_by_role("link", name="before")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    served.send_signal(signal.SIGINT)
    assert served.wait() == 130
    expect(page.get_by_role("alert")).to_contain_text("dashboard has ended")


def test_another_site_in_the_same_browser_cannot_read_it_even_with_its_address(browser, served, tmp_path):
    other = browser.new_page()
    # As after DNS rebinding, this name leads to the dashboard's own port.
    assert other.goto(served.address.replace("127.0.0.1", "site.test")).status == 403
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        other.goto(f"http://127.0.0.1:{site.server_port}/")
        reads = "address => fetch(address).then(() => true, () => false)"
        assert other.evaluate(reads, other.url) and not other.evaluate(reads, served.address)
        frames = """address => new Promise(onload =>
            document.body.append(Object.assign(document.createElement("iframe"), {src: address, onload})))"""
        other.evaluate(frames, served.address)
        assert other.frames[1].url != served.address
        site.shutdown()
