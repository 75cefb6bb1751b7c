// Requests to the daemon.

import { parseOrdered } from "./ordered.js";
import { queryString } from "./router.js";

export class ApiError extends Error {
  /** @param {number} status @param {{ error?: string, problems?: Problem[] }} body */
  constructor(status, { error, problems = [] }) {
    const summary = error ?? `The server answered with status ${status}.`;
    // The summary is the first problem.
    const details = problems.slice(1).map(describe);
    super([summary, ...details].join("\n"));
    this.status = status;
  }
}

const UNREACHABLE = "The daemon does not answer. Check that `ingestd serve` is running.";

/** @param {Problem} problem */
export const describe = ({ message, fix }) => (fix ? `${message}; ${fix}` : message);

/** @param {string} name */
export const jobPath = (name) => `jobs/${encodeURIComponent(name)}`;

/** @param {string} path @param {Record<string, string | number | null>} [query] @param {AbortSignal} [signal] */
export const get = (path, query = {}, signal = undefined) => request(path + queryString(query), { signal });

/** @param {string} path @param {object} [body] @param {AbortSignal} [signal] */
export function post(path, body = {}, signal = undefined) {
  return request(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal,
  });
}

/** Only XMLHttpRequest reports the progress of an upload. @param {string} path @param {File} file @param {(share: number) => void} report @param {AbortSignal} signal */
export function upload(path, file, report, signal) {
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.open("PUT", `api/${path}${queryString({ file: file.name })}`);
    sending.responseType = "json";
    sending.upload.onprogress = (event) => report(event.loaded / event.total);
    sending.onerror = () => reject(new Error(UNREACHABLE));
    sending.onabort = () => reject(signal.reason);
    sending.onload = () =>
      sending.status < 300 ? resolve(sending.response) : reject(refusal(sending.status, sending.response));
    signal.addEventListener("abort", () => sending.abort());
    sending.send(file);
  });
}

/**
 * For requests of which only the newest counts: each call aborts the signal of the call before.
 * @param {AbortSignal} [outer] Aborts them all.
 */
export function newestOnly(outer) {
  let current = new AbortController();
  return () => {
    current.abort();
    current = new AbortController();
    return outer ? AbortSignal.any([outer, current.signal]) : current.signal;
  };
}

/** @param {string} path @param {RequestInit} options */
async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => null);
  const body = await response
    ?.text()
    .then(parseOrdered)
    .catch(() => null);
  options.signal?.throwIfAborted();
  if (!response) throw new Error(UNREACHABLE);
  if (response.ok && body) return body;
  throw path === "login" ? new ApiError(response.status, body ?? {}) : refusal(response.status, body);
}

/** @param {number} status @param {object | null} body */
function refusal(status, body) {
  if (status === 401) dispatchEvent(new Event("loggedout"));
  return new ApiError(status, body ?? {});
}
