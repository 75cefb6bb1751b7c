//! An edit changes its own keys in a job's file, and nothing else.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Console, JOB, with};

/// Its name, its value in the file, and another as JSON if an edit may change it.
type Key = (&'static str, &'static str, &'static str);

const TABLES: [(&str, &[Key]); 5] = [
    ("params", &[("passenger_type", "'adult'", r#""child""#), ("day", "2026-03-01", "7"), ("db_pass", "'hush-1'", "")]),
    (
        "source",
        &[
            ("url", "'../data/in'", ""),
            ("id", "'feed'", ""),
            ("match", r"'(?<shop>\d+)\.csv'", r#""x.*""#),
            ("lookback", "\"3d\"", r#""4d""#),
            ("duplicates", "'skip'", r#""load""#),
            ("after", "{ move = 'done' }", r#""keep""#),
        ],
    ),
    (
        "read",
        &[
            ("delimiter", "';'", r#""|""#),
            ("null_values", "[\n  'x', COMMENT\n  'y',\n]", r#"["-"]"#),
            ("max_bad_rows", "1_000", "5"),
            ("locale", "'de'", ""),
        ],
    ),
    ("transform", &[("recipe", "'''\ntrim :c0\n\nuppercase :c0\n'''", r#""lowercase :c0\n""#)]),
    ("sink", &[("url", "'../data/out'", ""), ("lineage", "true", "false"), ("max_shrink", "'10%'", "")]),
];

/// A job file in one of many layouts, each line with the key that it belongs to.
struct File {
    random: Rng,
    lines: Vec<(String, String)>,
    comments: usize,
}

impl File {
    fn comment(&mut self) -> String {
        self.comments += 1;
        format!("# <{}>", self.comments)
    }

    fn push(&mut self, owner: &str, text: &str) {
        for _ in 0..self.random.usize(..3) {
            let above = if self.random.bool() { self.comment() } else { String::new() };
            self.lines.push((String::new(), above));
        }
        let text = if text.contains("COMMENT") { text.replace("COMMENT", &self.comment()) } else { text.into() };
        let beside = if self.random.bool() { format!("  {}", self.comment()) } else { String::new() };
        let text = format!("{}{text}{beside}", " ".repeat(self.random.usize(..2)));
        self.lines.extend(text.lines().map(|line| (owner.to_owned(), line.to_owned())));
    }

    fn new(seed: u64) -> Self {
        let mut file = Self { random: Rng::with_seed(seed), lines: Vec::new(), comments: 0 };
        file.push("schedule", "schedule='1h'");
        let mut tables = [&TABLES[..], &[("columns", &[])]].concat();
        file.random.shuffle(&mut tables);
        let is_dotted = tables[0].0 != "columns" && file.random.bool();
        for (index, (table, keys)) in tables.into_iter().enumerate() {
            let prefix = if index == 0 && is_dotted { format!("{table}.") } else { String::new() };
            if prefix.is_empty() {
                file.push("", &format!("[{table}]"));
            }
            for (key, value, _) in keys {
                if *key == "url" || file.random.usize(..4) > 0 {
                    file.push(&format!("{table}.{key}"), &format!("{prefix}{key}  = {value}"));
                }
            }
            if table == "columns" {
                file.columns();
            }
        }
        file
    }

    fn columns(&mut self) {
        let on_lines = self.random.usize(..5);
        for index in 0..4 {
            let lines = match self.random.usize(..3) {
                _ if index >= on_lines => &["[columns.NAME]", "type = 'int'", "from = 'File NAME'"][..],
                0 => &["NAME = 'int'"],
                1 => &["'NAME' = {type='int',  from = 'File NAME'}"],
                _ => &["NAME.type = 'int'", "NAME.from = 'File NAME'"],
            };
            let name = format!("c{index}");
            lines.iter().for_each(|line| self.push(&format!("columns.{name}"), &line.replace("NAME", &name)));
        }
    }
}

fn in_full(column: &Value) -> Value {
    if column.is_string() { json!({ "type": column }) } else { column.clone() }
}

/// Makes the same edit to the draft and to the whole file's values, and gives the keys that it is about.
fn edit(random: &mut Rng, both: [&mut Value; 2]) -> Vec<String> {
    let (kind, column, removes) = (random.usize(..12), format!("c{}", random.usize(..4)), random.bool());
    let (table, keys) = TABLES[random.usize(..TABLES.len())];
    let (key, _, other) = random.choice(Vec::from_iter(keys.iter().filter(|own| !own.2.is_empty()))).unwrap();
    for values in both {
        let mut columns = Vec::from_iter(values["columns"].as_object().cloned().unwrap_or_default());
        let at = columns.iter().position(|(name, _)| *name == column);
        match (kind, at) {
            (0, Some(at)) => {
                let mut entry = in_full(&columns[at].1);
                entry["from"] = entry.get("from").cloned().unwrap_or(json!(column));
                columns[at] = (format!("new {column}"), entry);
            }
            (1, Some(at)) => drop(columns.remove(at)),
            (2, Some(at)) => {
                columns[at].1 = in_full(&columns[at].1);
                (columns[at].1["type"], columns[at].1["optional"]) = (json!("text"), json!(true));
            }
            (3, _) if columns.iter().all(|(name, _)| name != "more") => {
                columns.push(("more".into(), json!({ "from": "two\nlines" })))
            }
            (4, _) => columns.reverse(),
            (5, _) => values["schedule"] = json!("2h"),
            (6.., _) if removes => drop(values.get_mut(table).and_then(|own| own.as_object_mut()?.shift_remove(*key))),
            (6.., _) => values[table][*key] = serde_json::from_str(other).unwrap(),
            _ => {}
        }
        values["columns"] = Value::Object(columns.into_iter().collect());
    }
    match kind {
        0..=2 => vec![format!("columns.{column}")],
        3 => Vec::new(),
        4 => (0..4).map(|index| format!("columns.c{index}")).chain(["order".into()]).collect(),
        5 => vec!["schedule".into()],
        _ => vec![format!("{table}.{key}")],
    }
}

/// In one spelling, and with the order of the columns.
fn normal(mut values: Value) -> (Value, Vec<String>) {
    let tables = values.as_object_mut().unwrap();
    tables.retain(|_, table| *table != json!({}));
    let columns = tables.get_mut("columns").and_then(Value::as_object_mut).into_iter().flatten();
    let order = columns.map(|(name, column)| (*column = in_full(column), name.clone()).1).collect();
    (values, order)
}

fn parsed(text: &str) -> Value {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    json!(text.parse::<toml::Table>().unwrap_or_else(|error| panic!("{error}\n{text}")))
}

#[test]
fn any_edit_leaves_every_other_key_comment_and_line_ending_as_it_was() {
    let console = Console::start(&[("jobs/a.toml", JOB), ("data/in/.keep", "")]);
    let comment = regex::Regex::new(r"# <\d+>").unwrap();
    for seed in 0..100 {
        let File { mut random, mut lines, .. } = File::new(seed);
        let ends = [&["\n"][..], &["\r\n"], &["\n", "\r\n"]][random.usize(..3)];
        lines.iter_mut().for_each(|(_, line)| *line += random.choice(ends).unwrap());
        let mark = if random.usize(..4) == 0 { "\u{feff}" } else { "" };
        let before = lines.iter().fold(mark.to_owned(), |text, (_, line)| text + line.as_str());
        console.write("jobs/a.toml", &before);

        let (mut draft, mut wanted) = (console.get("jobs/a/draft"), parsed(&before));
        let count = random.usize(1..4);
        let edited = Vec::from_iter((0..count).flat_map(|_| edit(&mut random, [&mut draft["values"], &mut wanted])));
        let reply = console.send("draft/save", &draft);
        let after = console.read("jobs/a.toml");
        let case = format!("seed {seed}, {edited:?}: {}\n{before}\n-- became --\n{after}", reply.body);
        assert_eq!(reply.status, 200, "{case}");
        assert_eq!(normal(parsed(&after)), normal(wanted), "{case}");

        let mut comments =
            [&before, &after].map(|text| Vec::from_iter(comment.find_iter(text).map(|own| own.as_str())));
        let is_reordered = edited.contains(&"order".into());
        comments.iter_mut().filter(|_| is_reordered).for_each(|all| all.sort());
        assert_eq!(comments[0], comments[1], "{case}");
        // Lines that read the same cannot be told apart, and so may swap their endings.
        let is_unique = |line: &str| lines.iter().filter(|(_, own)| own.trim() == line.trim()).count() == 1;
        let mut rest = after.strip_prefix(mark).unwrap_or_else(|| panic!("{case}")).split_inclusive('\n');
        for (owner, line) in lines.iter().filter(|(owner, line)| !edited.contains(owner) && !line.trim().is_empty()) {
            let is_same = |own: &str| own == line || !is_unique(line) && own.trim_end() == line.trim_end();
            let may_move = is_reordered && owner.is_empty() && line.starts_with('#');
            assert!(may_move || rest.any(is_same), "{line:?} has changed: {case}");
        }
        assert!(
            after.split_inclusive('\n').all(|line| ends.contains(&&line[line.trim_end_matches(['\r', '\n']).len()..])),
            "{case}"
        );
    }
}

#[test]
fn a_renamed_column_or_parameter_keeps_its_line_and_a_mask_is_never_saved() {
    let more = "[params]\n# Who.\npassenger_type = 'adult' # Or child.\npassword = 'hush-1'\n\n\
                [columns]\n# The zip.\nzip = { type = 'text' } # Five digits.\nn = 'int'";
    let job = format!("{JOB}{more}");
    let console = Console::start(&[("jobs/a.toml", &job), ("data/in/.keep", "")]);
    let mut draft = console.get("jobs/a/draft");
    assert_eq!(draft["values"]["params"], json!({ "passenger_type": "adult", "password": "***" }));
    let renamed = with(&with(&draft, "params", "password", Value::Null), "params", "word", "***");
    assert_eq!(console.send("draft/save", &renamed).is(403)["problems"][0]["key"], "params.word");

    draft["values"]["params"] = json!({ "kind": "adult", "password": "***" });
    draft["values"]["columns"] = json!({ "code": { "type": "text", "from": "zip" }, "n": "int" });
    console.post("draft/save", &draft);
    let wanted = job.replace("zip = { type = 'text' }", "code = { type = 'text', from = \"zip\" }");
    assert_eq!(console.read("jobs/a.toml"), wanted.replace("passenger_type", "kind"));
}
