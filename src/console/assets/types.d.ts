// The replies of the HTTP API, for the type checker. Browsers never load this file.

type Table = Record<string, unknown>;
type Problem = { message: string; fix: string | null; key: string | null; recipe_line: number | null };
type Held = { file: string; reason: string; code: string | null };
type Reject = Held & { line: number | null; raw: string | null };
type Field = { name: string; type: string };

interface KeySchema {
  type?: string;
  description?: string;
  default?: unknown;
  enum?: string[];
  examples?: string[];
  anyOf?: KeySchema[];
  properties?: Record<string, KeySchema>;
  required?: string[];
}

interface Meta {
  version: string;
  writable: boolean;
  max_upload: number;
  folders: string[];
  sink_folder: string;
  schema: KeySchema;
  connection_keys: Record<string, string[]>;
  secret_keys: string[];
  directives: { name: string; family: string; usage: string; help: string; example: string }[];
}

/** What a page is built with. `signal` aborts when the page is left. */
type Context = { meta: Meta; query: URLSearchParams; signal: AbortSignal };

type Health = "bad_config" | "failing" | "stalled" | "held" | "missing" | "attention" | "never_run" | "ok";
type Period = { deadline: string; state: "pending" | "on_time" | "late" | "missing"; lacks: string | null };
type Progress = { done: number; total: number };
type Outcome = { files_loaded: number; files_held: number; rows: number; rows_rejected: number; error: string | null };
type Run = Outcome & { at: string; seconds: number; bytes: number; times: number };
type Task = Progress & {
  kind: string;
  state: "running" | "done" | "failed";
  started: string;
  ended: string | null;
  dates: string | null;
  result: (Outcome & { files_matched: number; empty_dates?: string }) | null;
};
type SourceFile = Held & {
  state: string;
  size: number | null;
  modified: string | null;
  loaded_at: string | null;
  rows: number | null;
  rows_rejected: number | null;
  commands: string[];
  stamp: string;
};
type SchemaChange = { load: number; at: string; columns: Field[]; changes: string[] };
type KeptVersion = { version: number; file: string; size: number; kept_at: string; kept_for: string };

type Cause = { kind: string; code: string; cause: string; remedy: string };

interface Job {
  job: string;
  health: Health;
  paused: boolean;
  can_backfill: boolean;
  schedule: string;
  source: string;
  sink: string;
  last_run: string | null;
  last_load: string | null;
  next_run: string | null;
  running: Progress | null;
  files_loaded: number;
  files_held: number;
  rows: number;
  error: string | null;
  causes: Cause[];
  rows_per_day: number[];
  expect: { next_deadline: string } | null;
  periods: Period[];
  task: Task | null;
}

interface JobList {
  total: number;
  totals: {
    jobs: number;
    health: Partial<Record<Health, number>>;
    paused: number;
    running: number;
    files_held: number;
  };
  days: string[];
  rows_per_day: number[];
  jobs: Job[];
  troubles: Cause[];
}

type Connection = { name: string; url: string | null; keys: Table };
type DatasetVersion = { version: number; file: string; size: number; uploaded: string; source: Table };
type Dataset = { name: string; versions: DatasetVersion[]; source: Table };
type Entry = { name: string; folder: boolean; url?: string; size?: number };
type Listing = { url: string | null; parent: string | null; total: number; entries: Entry[] };

interface Matches {
  problems: Problem[];
  url: string;
  pattern: string | null;
  listed: number;
  matched: number;
  suggested: string | null;
  earlier?: { files: number; start: string } | null;
  files: { file: string; size: number; matched: boolean; reason: string | null }[];
}

/** A job's TOML as JSON. */
interface Values {
  schedule?: string;
  timezone?: string;
  params?: Table;
  source?: Table;
  read?: Table;
  columns?: Table;
  transform?: { recipe?: string };
  sink?: Table;
}

type StoredDraft = {
  revision: string | null;
  values: Values;
  kept?: string[];
  extends?: string | null;
  inherited?: string[];
};
type Column = Field & { token: string; valid: number; blank: number; wrong: number };
type FileField = Field & {
  source: string;
  columns: string[];
  token: string;
  imported: { type: string | null; optional: boolean } | null;
  group: boolean;
  taken: boolean;
  everywhere: boolean;
  advice: string | null;
  example: string | null;
};
type Effects = { effects: string[]; can_rebuild: boolean; notes: string[] };
type Completion = { start: number; options: string[]; usage: string | null; help: string | null };
type Code = { toml: string; masked: boolean; pandas: string | null; problems: Problem[] };

interface Preview {
  problems: Problem[];
  columns: Column[];
  rows: (string | null)[][];
  rows_sampled: number;
  rows_rejected: number;
  rows_filtered: number;
  rejects: Reject[];
  notes: string[];
  warnings: string[];
  held: Held[];
  sampled: boolean;
  files: string[];
  files_matched: number;
  detected: { format?: string; delimiter?: string; header_row?: number; sheets?: string[]; records?: string } | null;
  suggest: Table | null;
}

interface ColumnProfile extends Field {
  nulls: number;
  blanks: number;
  distinct: number;
  exact: boolean;
  min: string | null;
  max: string | null;
  mean: number | null;
  top: { value: string; count: number }[];
  histogram: number[];
  histogram_ranges: ([string, string] | null)[];
}
