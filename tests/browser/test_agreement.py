"""The forms change only what the user has changed, and say what the saved job will do."""

import json
import sqlite3
import tomllib
from contextlib import closing
from datetime import UTC, datetime, timedelta

from harness import Daemon, add_step, column_names, confirm, create_job, figure, grid_row, loaded_rows, press, upload
from playwright.sync_api import Page, expect

JOB = '[sink]\nurl = "../data/out"\nformat = "jsonl"\n\n[source]\nurl = "../data/in"\nsettle = "0s"\n'
# Keeps a job from loading, and so from remembering columns.
WAITS = "ready = '_DONE'\n"


def edit(page: Page, daemon: Daemon, more: str, files: dict[str, str]) -> None:
    """Opens the workspace on the job `a`, which reads `data/in`. The files' paths start at `data`."""
    for name, text in (files | {"../jobs/a.toml": JOB + more}).items():
        path = daemon.config / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    page.get_by_role("link", name="a", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Healthy")
    page.get_by_role("link", name="Edit").click()
    expect(page.get_by_role("grid")).to_be_visible()


def save(page: Page) -> None:
    press(page, "Save…")
    confirm(page, "Save job")


def open_fields(page: Page) -> None:
    page.get_by_role("tab", name="Parsing").click()
    press(page, "Get fields")


def test_another_source_keeps_the_other_keys(page: Page, daemon: Daemon) -> None:
    more = "id = 'feed'\nmatch = '(?<shop>\\d+)\\.csv'\nidentity = 'shop'\nlookback = '3d'\nduplicates = 'skip'\n"
    more += "\n[params]\npassenger_type = 'adult' # Or child.\napi_token = 'a-secret'\n"
    edit(page, daemon, more, {"in/1.csv": "n\n1\n", "next/2.csv": "n\n2\n"})
    press(page, "Change")
    page.get_by_role("dialog").get_by_role("button", name="data").click()
    press(page, "next")
    expect(page.get_by_role("dialog", name="Browse local folders")).to_contain_text("2.csv")
    confirm(page, "Use this folder")
    expect(grid_row(page, 1)).to_have_text(["2", "2"])
    names = page.get_by_label("Name of the parameter")
    expect(names.last).not_to_be_editable()
    names.first.fill("kind")
    save(page)
    wanted = (JOB + more).replace("../data/in", str(daemon.config / "data/next")).replace("passenger_type", "kind")
    assert daemon.job_file("a").read_text() == wanted


def test_earlier_dates_are_left_out_until_they_are_asked_for(page: Page, daemon: Daemon) -> None:
    days = [datetime.now(UTC).date() - timedelta(days=ago) for ago in (3, 2, 1)]
    edit(page, daemon, "match = 'x.csv'\n", {"in/x.csv": "n\n0\n"} | {f"in/{day}.csv": "n\n1\n" for day in days})
    page.get_by_label("Match", exact=True).fill(r"${date:yyyy-MM-dd}\.csv")
    expect(page.get_by_text("Takes 0 of 4 files")).to_be_visible()
    press(page, f"Start at {days[0]}")
    expect(page.get_by_text("Takes 3 of 4 files")).to_be_visible()
    expect(page.get_by_text("3 rows · 1 column")).to_be_visible()
    save(page)
    expect(figure(page, "Rows loaded")).to_have_text("4")


def test_get_fields_writes_only_what_was_changed(page: Page, daemon: Daemon) -> None:
    more = WAITS + "match = '(?<shop>\\d+)\\.csv'\n\n[columns]\n# In pence.\nprice = 'int' # Gross.\n"
    edit(page, daemon, more, {"in/1.csv": "town,zip,price\nYork,10001,5\n"})
    open_fields(page)
    page.get_by_label("Name of town").fill("city")
    page.get_by_label("town is optional").check()
    page.get_by_label("Name of price").fill("pence")
    page.get_by_label("Take shop").uncheck()
    confirm(page, "Apply")
    expect(column_names(page)).to_have_text(["city", "zip", "pence"])
    press(page, "Get fields")
    expect(page.get_by_label("Take shop")).not_to_be_checked()
    confirm(page, "Apply")
    (daemon.config / "data/in/2.csv").write_text("town,zip,price\nBath,02134,6\n")
    save(page)
    (daemon.config / "data/in/_DONE").touch()
    expect(figure(page, "Rows loaded")).to_have_text("2")
    assert loaded_rows(page)[1] == {"city": "Bath", "zip": "02134", "pence": 6}
    text = daemon.job_file("a").read_text()
    assert '# In pence.\npence = { type = "int", from = "price" } # Gross.\n' in text
    assert tomllib.loads(text)["columns"]["city"] == {"from": "town", "optional": True}
    assert list(tomllib.loads(text)["columns"]) == ["pence", "city"]


def test_get_fields_leaves_an_imported_schema_its_types(page: Page, daemon: Daemon) -> None:
    fields = [{"name": "price", "type": "double"}, {"name": "code", "type": "string"}, {"name": "n", "type": "long"}]
    schema = json.dumps({"type": "record", "name": "r", "fields": fields})
    edit(page, daemon, WAITS + "[read]\nschema = '../data/a.avsc'\n", {"a.avsc": schema, "in/1.csv": "x,y,z\n1,2,3\n"})
    open_fields(page)
    page.get_by_label("Name of x").fill("cost")
    page.get_by_label("Take z").uncheck()
    confirm(page, "Apply")
    expect(column_names(page)).to_have_text(["cost", "code"])
    page.get_by_role("tab", name="Schema").click()
    expect(page.get_by_role("tabpanel", name="Schema").locator(".tag")).to_have_text(["float", "text"])


def test_saving_a_hash_offers_to_rebuild_the_rows_in_the_clear(page: Page, daemon: Daemon) -> None:
    edit(page, daemon, "", {"in/1.csv": "email\nann@example.com\n"})
    add_step(page, "hash :email SHA-256")
    press(page, "Save…")
    page.get_by_label("Destination").fill("../data/new")
    expect(page.get_by_role("dialog")).to_contain_text("The new sink gets only")
    page.get_by_label("Destination").fill("../data/out")
    expect(page.get_by_role("dialog")).to_contain_text("stays readable")
    page.get_by_label("Rebuild the loaded rows").check()
    confirm(page, "Save job")
    expect(page.get_by_text("Rebuild finished: 1 file and 1 row loaded")).to_be_visible()
    assert ["@" in str(row["email"]) for row in loaded_rows(page)] == [False]


def test_a_plain_path_for_a_sqlite_file_is_one(page: Page, daemon: Daemon) -> None:
    upload(page, "a.csv", b"town\nYork\n")
    press(page, "Create job…")
    page.get_by_label("Write to").select_option(label="A SQLite file")
    page.get_by_label("Destination").fill(str(daemon.config / "data/towns.db"))
    confirm(page, "Create job")
    expect(figure(page, "Rows loaded")).to_have_text("1")
    with closing(sqlite3.connect(daemon.config / "data/towns.db")) as database:
        assert database.execute("SELECT town FROM sample").fetchall() == [("York",)]


def test_insights_keep_digits_and_rare_values(page: Page) -> None:
    countries = ["DE", "ES", "FR", "IT", "NL", "PL"] * 2 + ["FR ", "N/A"]
    rows = "".join(f'{1234861 + row},"{country}"\n' for row, country in enumerate(countries))
    upload(page, "a.csv", f"amount,country\n{rows}".encode())
    page.get_by_role("tab", name="Insights").click()
    expect(figure(page, "Mean")).to_have_text("1234867.5")
    expect(page.locator(".histogram title").first).to_have_text("1234861 to 1234862: 2 rows")
    expect(page.get_by_label("Values of country").locator(".clip")).to_have_text([*countries[:6], '"FR "', "N/A"])


def test_a_double_click_pauses_and_a_retry_leaves_the_job_paused(page: Page, daemon: Daemon) -> None:
    upload(page, "a.csv", b"n\n1\n")
    create_job(page, "a")
    (daemon.config / "data/datasets/sample/v2_a.csv").write_bytes(b"n\n\xff\n")
    expect(page.get_by_text("1 file is held")).to_be_visible()
    page.get_by_role("button", name="Pause").hover()
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    page.get_by_role("button", name="Resume").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "Retry")
    expect(page.get_by_text("Retry finished")).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Paused")
