"""The unattended loop, with real servers and a real browser. SOFTGAUGE_SCREENSHOTS=DIR keeps what the browser saw."""

import os
import signal
import socket
from functools import partial

import httpx

from browser import needs_browser, open_page
from harness.commands import wait_for
from unattended import assert_closed_to_pages, running, schedule


def keep(page, name):
    if folder := os.environ.get("SOFTGAUGE_SCREENSHOTS"):
        page.wait_for_timeout(2000)
        page.screenshot(path=f"{folder}/{name}.png")


@needs_browser
def test_from_a_file_in_the_inbox_to_an_approval_in_the_browser(plant, webhook, outside_contacts):
    plant.edit("loading", suffix='[search]\ntrials = 6\ncandidates = ["ridge"]')
    plant.feed("loading", rows=4000)
    plant.run("approve", "loading", plant.spawn("retrain")[0]["version"])
    schedule(plant, retrain_loading=20)
    wagons = plant.simulate("loading", rows=6000, seed=1, start="2026-02-01", drift=1)
    wagons.to_csv(plant.workspace.inbox("loading") / "night.csv", index=False)

    def serving():
        return plant.table("predict", "loading", plant.save(wagons.head(10)))["model_version"][0]

    with running(plant, **webhook[0], **outside_contacts[0]) as up, open_page() as (page, asked_outside):
        (embedded,) = (run for run in up.runs("retrain loading", "COMPLETED") if not run["deployment_id"])
        assert len(up.api("task_runs/filter", {"flow_runs": {"id": {"any_": [embedded["id"]]}}})) == 9
        message = "loading: challenger (version 2)"
        (run,) = wait_for(lambda: [r for r in up.runs("retrain", "COMPLETED") if r["state"]["message"] == message], 240)
        assert run["auto_scheduled"]
        up.pause("retrain-loading")

        page.goto(f"{up.prefect}/v2/runs/flow-run/{run['id']}?tab=Artifacts")
        page.get_by_text("loading-contest").wait_for()
        keep(page, "prefect-run")
        page.get_by_text("loading-contest").click()
        page.get_by_text("Passed: ready for approval", exact=True).wait_for()
        page.wait_for_function("document.querySelector('img[alt=predictions]')?.naturalWidth > 0")
        tag = {"name": "loading", "version": "2", "key": "approval", "value": "rejected"}
        with page.expect_response("**/set-tag") as refusal:  # to MLflow, this page is from another port
            page.evaluate(
                "([url, tag]) => fetch(url, {method: 'POST', mode: 'no-cors', body: JSON.stringify(tag)})",
                [f"{up.mlflow}/api/2.0/mlflow/model-versions/set-tag", tag],
            )
        assert refusal.value.status == 403
        link = page.get_by_role("link", name="Version 2 in MLflow").get_attribute("href")
        page.evaluate("link => { location = link }", link)
        page.get_by_role("button", name="Close").click()  # MLflow's assistant
        page.get_by_role("textbox", name="tag name").fill("approved_by")
        page.get_by_role("textbox", name="tag value").fill("shift lead")
        page.get_by_role("button", name="Add", exact=True).click()
        page.get_by_role("row", name="approved_by shift lead").wait_for()
        page.get_by_role("row", name="approval pending").get_by_role("button").first.click()
        page.get_by_role("row", name="approval").get_by_role("textbox").fill("approved")
        keep(page, "mlflow-approval")
        assert serving() == 1
        page.get_by_role("button", name="Save").click()
        wait_for(lambda: plant.registry("loading").version(2).tags["approval"] == "approved")
        up.start("promote")
        wait_for(lambda: serving() == 2)

        report = {"path": "report.html", "run_uuid": plant.registry("loading").version(2).run_id}
        assert "Passed" in httpx.get(f"{up.mlflow}/get-artifact", params=report).text
        assert up.stop(signal.SIGINT) == 0

    last = plant.run("audit", "loading")[-1]
    assert (last["action"], last["by"], last["identity"]) == ("approved", "shift lead", "self-declared")
    assert [notice["event"] for notice in webhook[1]].count("softgauge.challenger-waiting") == 1
    assert (outside_contacts[1](), asked_outside) == (set(), [])


def test_drift_starts_a_retraining_and_a_killed_worker_holds_no_slot(contested, webhook):
    plant = contested
    plant.edit("loading", suffix="[search]\nbudget = 600")
    schedule(plant)
    with running(plant, **webhook[0]) as up:
        assert "already runs" in plant.refusal("up")
        listening = {c.laddr.ip for member in up.family() for c in member.net_connections() if c.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        assert_closed_to_pages(f"{up.prefect}/api/flow_runs/count", f"ws{up.prefect[4:]}/api/events/in")
        assert_closed_to_pages(f"{up.mlflow}/api/2.0/mlflow/experiments/search")
        up.switch_off("retrain-btp")
        up.pause("monitor")

        assert plant.spawn("monitor", "loading")[0]["retrain_requested"]
        (triggered,) = wait_for(lambda: up.runs("retrain loading", "RUNNING"))
        second = up.start("retrain-loading")
        wait_for(lambda: second in [run["id"] for run in up.runs("", "CANCELLED")])
        for member in reversed(up.family()):  # as in a power cut
            member.kill()
        up.stop(signal.SIGKILL)

    with running(plant, **webhook[0]) as up:
        assert [run["id"] for run in up.runs("retrain", "CRASHED")] == [triggered["id"]]
        automations = {each["name"].partition("_")[0]: each["enabled"] for each in up.api("automations/filter")}
        assert automations == {"retrain-btp": False, "retrain-loading": True, "retrain-stockline": True}
        assert [each["name"] for each in up.api("deployments/filter") if each["paused"]] == ["monitor"]
        idle = set(up.family())
        up.start("retrain-loading")
        wait_for(lambda: up.runs("retrain", "RUNNING"))
        max(set(up.family()) - idle, key=lambda member: member.memory_info().rss).kill()  # the run alone, out of memory
        wait_for(lambda: "softgauge.run-failed" in [notice["event"] for notice in webhook[1]])
        third = up.start("retrain-loading", trials=1, candidates=["ridge"])
        wait_for(lambda: third in [run["id"] for run in up.runs("retrain", "COMPLETED")])
        up.stop(signal.SIGKILL)


def test_a_taken_port_and_an_open_address_are_refused(plant):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} on 127.0.0.1 cannot be used" in plant.refusal("up", "--prefect-port", port)
    assert "needs a login on both" in plant.refusal("up", "--host", "0.0.0.0")


def test_with_logins_set_both_servers_ask_for_them_under_their_public_name(contested):
    schedule(contested)
    contested.workspace.state("prefect")  # so that `up` makes the database itself
    password = "a long test password"
    with running(
        contested,
        "--public-name=sensors.plant.example",
        PREFECT_SERVER_API_AUTH_STRING=f"admin:{password}",
        MLFLOW_AUTH_ADMIN_PASSWORD=password,
    ) as up:
        tag = {"name": "loading", "version": "2", "key": "approval", "value": "rejected"}
        for url, body in (
            (f"{up.prefect}/api/flow_runs/count", {}),
            (f"{up.mlflow}/api/2.0/mlflow/model-versions/set-tag", tag),
        ):
            name = f"sensors.plant.example:{httpx.URL(url).port}"
            post = partial(httpx.post, url, json=body, headers={"Host": name, "Origin": f"http://{name}"}, timeout=30)
            assert (post().status_code, post(auth=("admin", password)).status_code) == (401, 200)
        up.log_in("admin", password)
        up.start("promote")
        wait_for(lambda: contested.aliases("loading") == (1, None))
        assert up.stop(signal.SIGTERM) == 0
