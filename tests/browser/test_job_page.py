"""What a job's page says has happened."""

from harness import TOKEN, Daemon, confirm, figure, press
from playwright.sync_api import Browser, Page, Route, expect


def start_job(page: Page, daemon: Daemon, file: str, source: str) -> None:
    (daemon.root / "in").mkdir()
    (daemon.root / "in" / file).write_text("n\n1\nx\n")
    daemon.job_file("a").parent.mkdir(exist_ok=True)
    daemon.job_file("a").write_text(
        f"[source]\nurl = '{daemon.root}/in'\nsettle = '0s'\n{source}\n"
        f"[read]\nmax_bad_rows = 1\n[columns]\nn = 'int'\n[sink]\nurl = '{daemon.root}/out'\n"
    )
    page.get_by_role("link", name="a", exact=True).click()


def test_a_file_that_has_left_the_source_is_found_by_its_date(page: Page, daemon: Daemon) -> None:
    start_job(page, daemon, "gone.csv", "after = 'delete'")
    expect(figure(page, "Files loaded")).to_have_text("1")
    press(page, "List the source again")
    row = page.get_by_role("row").filter(has_text="gone.csv")
    expect(row).to_contain_text("rejecting 1 row; this version has left the source")
    page.get_by_label("Until").fill("2020-01-01")
    expect(page.get_by_text("No file fits")).to_be_visible()
    page.get_by_label("Until").fill("")
    page.get_by_label("Since").fill("2020-01-01")
    expect(row).to_be_visible()


def test_a_backfill_of_the_wrong_year_is_a_warning_that_stays(page: Page, daemon: Daemon) -> None:
    start_job(page, daemon, "20200101.csv", "match = '${date:yyyyMMdd}.csv'")
    press(page, "Backfill")
    page.get_by_label("From", exact=True).fill("2019-01-01")
    page.get_by_label("To", exact=True).fill("2019-01-02")
    confirm(page, "Start backfill")
    warning = page.locator(".notice.warn").filter(has_text="Backfill found no files")
    expect(warning).to_contain_text("2 of 2 dates had no files: 2019-01-01, 2019-01-02")
    page.clock.set_fixed_time("2099-01-01T00:00:00Z")
    page.reload()
    expect(warning).to_be_visible()


def test_times_name_their_zone_and_the_calendar_agrees_in_tokyo(page: Page, daemon: Daemon, browser: Browser) -> None:
    start_job(page, daemon, "1.csv", "")
    expect(figure(page, "Files loaded")).to_have_text("1")
    deadline = "2026-03-01T22:00:00Z"

    def with_a_period(route: Route) -> None:
        periods = [{"deadline": deadline, "state": "on_time", "lacks": None}]
        route.fulfill(json=route.fetch().json() | {"expect": {"next_deadline": deadline}, "periods": periods})

    with browser.new_context(timezone_id="Asia/Tokyo") as context:
        tokyo = context.new_page()
        tokyo.route("**/api/jobs/a", with_a_period)
        tokyo.goto(page.url)
        tokyo.get_by_label("Token").fill(TOKEN)
        tokyo.keyboard.press("Enter")
        expect(tokyo.locator(".calendar figcaption")).to_have_text("Mar 2")
        expect(tokyo.get_by_text("The next is due by")).to_contain_text("Mar 2, 2026, 07:00:00 GMT+9")
        expect(tokyo.get_by_role("row").filter(has_text="1.csv")).to_contain_text("GMT+9")
        tokyo.unroute_all(behavior="wait")
