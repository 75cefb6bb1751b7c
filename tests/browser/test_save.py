"""The sinks of the save dialog, and a config that cannot be written."""

import sqlite3
import tomllib
from contextlib import closing

from harness import Daemon, confirm, figure, press, upload
from playwright.sync_api import Page, expect

STOCK = b"town,units\nYork,4\nBath,1\nYork,5\n"


def test_a_table_is_merged_into_without_the_keys_of_a_folder(page: Page, daemon: Daemon) -> None:
    upload(page, "a.csv", STOCK)
    press(page, "Create job…")
    modes = page.get_by_label("Mode").get_by_role("option")
    expect(modes).to_have_text(["append", "snapshot"])
    page.get_by_label("Format").select_option(label="delta")
    page.get_by_label("Partition by").fill("town")
    expect(modes).to_have_text(["append", "snapshot", "merge", "history"])
    page.get_by_label("Write to").select_option(label="A SQLite file")
    page.get_by_label("Mode").select_option(label="merge")
    page.get_by_label("Key columns").fill("town")
    confirm(page, "Create job")
    expect(figure(page, "Files loaded")).to_have_text("1")
    with closing(sqlite3.connect(daemon.config / "data/out/sample.db")) as database:
        assert database.execute("SELECT town, units FROM sample ORDER BY town").fetchall() == [("Bath", 1), ("York", 5)]


def test_a_database_connection_is_a_sink_and_no_source(page: Page) -> None:
    """Nothing here connects, so the database need not exist."""
    upload(page, "a.csv", STOCK)
    press(page, "Create job…")
    press(page, "Add a connection")
    dialog = page.get_by_role("dialog", name="Add connection")
    dialog.get_by_label("Name", exact=True).fill("warehouse")
    dialog.get_by_label("Kind").select_option(label="PostgreSQL")
    dialog.get_by_label("Address").fill("127.0.0.1/shop")
    dialog.get_by_label("User").fill("loader")
    dialog.get_by_label("Password").fill("the-loaders-password")
    press(dialog, "Add connection")
    expect(page.get_by_label("Destination")).to_have_value("postgres://127.0.0.1/shop")
    expect(page.get_by_label("Table", exact=True)).to_have_value("sample")
    confirm(page, "Cancel")

    page.get_by_role("link", name="Connections").click()
    expect(page.get_by_role("row").filter(has_text="warehouse").get_by_role("button")).to_have_text(["Test"])
    page.get_by_role("navigation").get_by_role("link", name="Jobs").click()
    page.get_by_role("link", name="New job").click()
    expect(page.get_by_role("button", name="Add connection")).to_be_visible()
    expect(page.get_by_role("button", name="warehouse")).to_have_count(0)


def test_a_read_only_config_offers_the_download(page: Page, daemon: Daemon) -> None:
    upload(page, "a.csv", STOCK)
    daemon.config.chmod(0o555)
    page.reload()
    press(page, "Create job…")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("read-only")
    expect(dialog.get_by_role("button")).to_have_text(["Close", "Download"])
    dialog.get_by_label("Format").select_option(label="xlsx")
    with page.expect_download() as download:
        dialog.get_by_label("Name", exact=True).press("Enter")
    daemon.config.chmod(0o755)
    assert download.value.suggested_filename == "sample.toml"
    text = download.value.path().read_text()
    assert tomllib.loads(text)["sink"]["format"] == "xlsx"
    assert not daemon.job_file("sample").exists()

    (daemon.config / "sample.toml").write_text(text)
    confirm(page, "Close")
    page.get_by_role("navigation").get_by_role("link", name="Jobs").click()
    page.get_by_role("link", name="sample").click()
    expect(figure(page, "Rows loaded")).to_have_text("3")
