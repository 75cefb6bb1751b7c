"""From an empty config to loaded rows, through the pages alone."""

from harness import (
    Daemon,
    Ftp,
    add_step,
    choose,
    confirm,
    create_job,
    figure,
    grid_row,
    loaded_rows,
    open_partner,
    press,
    steps,
    upload,
)
from playwright.sync_api import Page, expect


def test_a_partners_files_become_loaded_rows(page: Page, daemon: Daemon, ftp: Ftp) -> None:
    (ftp.folder / "outbox").mkdir()
    (ftp.folder / "outbox/orders_eu_1.csv").write_text("Order No;town;qty;note\n1; leeds ;2;a\n2;york;0;b\n")
    (ftp.folder / "outbox/orders_eu_2.csv").write_text("Order No;town;qty;note\n3;bath;5;c\n")
    (ftp.folder / "outbox/orders_us_1.csv").write_text("Order No;town;qty;note\n4;reno;1;d\n")
    open_partner(page, ftp)
    press(page, "outbox")
    expect(page.get_by_role("dialog")).to_contain_text("orders_us_1.csv")
    confirm(page, "Use this folder")
    expect(page.get_by_text("Takes 3 of 3 files")).to_be_visible()

    press(page, "Add a parameter")
    page.get_by_label("Name of the parameter").fill("region")
    page.get_by_label("Value of the parameter").fill("eu")
    page.get_by_label("Match", exact=True).press_sequentially(r"orders_${region}_\d\.csv")
    expect(page.get_by_text("Takes 2 of 3 files")).to_be_visible()
    expect(page.get_by_text(r"orders_(?:eu)_\d\.csv")).to_be_visible()
    page.get_by_label("Settle for").fill("0s")

    page.get_by_role("tab", name="Parsing").click()
    press(page, "Get fields")
    page.get_by_label("Name of Order No").fill("id")
    page.get_by_label("Type of Order No").select_option("text")
    page.get_by_label("Take note").uncheck()
    confirm(page, "Apply")
    expect(grid_row(page, 1)).to_have_count(3)

    choose(page, "town", "Clean text", "Trim spaces")
    expect(steps(page)).to_have_text(["trim :town"])
    add_step(page, "uppercase :town")
    choose(page, "qty", "Filter rows", "Remove rows equal to")
    page.get_by_label("Value", exact=True).fill("0")
    confirm(page, "Add step")
    expect(grid_row(page, 2)).to_have_text(["3", "BATH", "5"])

    page.get_by_role("tab", name="Code").click()
    expect(page.get_by_role("region", name="Job file")).to_contain_text("uppercase :town")
    expect(page.get_by_role("region", name="pandas")).to_contain_text("read_csv")
    assert ftp.PASSWORD not in page.content()

    create_job(page, "orders")
    expect(figure(page, "Rows loaded")).to_have_text("2")
    expect(page.get_by_role("row").filter(has_text="orders_eu_2.csv")).to_contain_text("Loaded")
    assert loaded_rows(page) == [{"id": "1", "town": "LEEDS", "qty": 2}, {"id": "3", "town": "BATH", "qty": 5}]
    assert ftp.PASSWORD not in daemon.job_file("orders").read_text()


def test_a_job_follows_the_latest_upload(page: Page) -> None:
    upload(page, "prices.csv", b"sku,price\nA,1\n")
    create_job(page, "prices")
    expect(figure(page, "Rows loaded")).to_have_text("1")

    page.get_by_role("link", name="Datasets").click()
    press(page, "Upload a version")
    page.get_by_label("File", exact=True).set_input_files(
        {"name": "prices.csv", "mimeType": "text/csv", "buffer": b"sku,price\nB,2\n"}
    )
    confirm(page, "Upload")
    expect(page.get_by_text("2 versions")).to_be_visible()

    page.go_back()
    expect(page.get_by_role("row").filter(has_text="v2_prices.csv")).to_contain_text("Loaded")
    assert loaded_rows(page) == [{"sku": "B", "price": 2}]
    page.get_by_role("link", name="Edit").click()
    expect(grid_row(page, 1)).to_have_text(["B", "2"])
    page.get_by_label("Version", exact=True).select_option(label="Pin v1: prices.csv")
    expect(grid_row(page, 1)).to_have_text(["A", "1"])
