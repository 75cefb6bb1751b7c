// Numbers and times as people read them.

const LOCALE = "en";
const whole = new Intl.NumberFormat(LOCALE);
const short = new Intl.NumberFormat(LOCALE, { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat(LOCALE, { style: "short" });
const clock = new Intl.DateTimeFormat(LOCALE, {
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
  timeZoneName: "short",
});
const localCalendar = new Intl.DateTimeFormat(LOCALE, { month: "short", day: "numeric" });
const calendar = new Intl.DateTimeFormat(LOCALE, { month: "short", day: "numeric", timeZone: "UTC" });

/** @param {number} value */
export const number = (value) => whole.format(value);

/** @param {number} value */
export const compact = (value) => short.format(value);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** In the browser's zone, which it names. @param {string} time */
export const moment = (time) => clock.format(new Date(time));

/** The day that `moment` shows. @param {string} time */
export const dayOf = (time) => localCalendar.format(new Date(time));

/** Shows the times in one of the daemon's sentences as `moment` does. @param {string} text */
export const withLocalTimes = (text) =>
  text.replace(/(?<=^at | since )\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ(?=[ ,:;]|$)/g, (time) =>
    Number.isNaN(Date.parse(time)) ? time : moment(time),
  );

/** In the browser's zone, as a date field takes it. */
export const today = () => new Date(Date.now() - new Date().getTimezoneOffset() * 60_000).toISOString().slice(0, 10);

/** When the day that is so many `days` after `date` begins in the browser's zone. @param {string} date */
export function startOfDay(date, days = 0) {
  const start = new Date(`${date}T00:00`);
  start.setDate(start.getDate() + days);
  return start.getFullYear() < 9999 ? start.toISOString() : null;
}

/** @param {string} date Such as `2026-03-01`. */
export const day = (date) => calendar.format(new Date(date));

/** @param {string} key Such as `on_time`. */
export const sentence = (key) => key.charAt(0).toUpperCase() + key.slice(1).replaceAll("_", " ");

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Never rounds to all or to none, which would hide the one bad value. @param {number} part @param {number} total */
export function percent(part, total) {
  if (part === 0) return "0%";
  if (part === total) return "100%";
  const share = (100 * part) / total;
  return share < 1 ? "<1%" : `${Math.min(99, Math.round(share))}%`;
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, size)) / 10));
  return `${Number((size / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

/** @param {string} time */
export function fromNow(time) {
  const seconds = (new Date(time).getTime() - Date.now()) / 1000;
  const distance = Math.abs(seconds);
  if (distance < 5) return seconds > 0 ? "in a moment" : "just now";
  if (distance < 60) return relative.format(Math.round(seconds), "second");
  if (distance < 3600) return relative.format(Math.round(seconds / 60), "minute");
  if (distance < 86400) return relative.format(Math.round(seconds / 3600), "hour");
  return relative.format(Math.round(seconds / 86400), "day");
}

/** A name for a job or dataset: `orders` from `in/Orders_0301.csv`. @param {string} file */
export function nameFrom(file) {
  const stem = file.split("/").at(-1)?.split(".")[0] ?? "";
  return stem
    .toLowerCase()
    .replace(/[^a-z0-9_]+/g, "-")
    .replace(/^[-_]+|[-_\d]+$/g, "");
}
