//! What a step sees of a column depends only on the steps before it.

use serde_json::{Value, json};

use super::{column, project};

#[track_caller]
fn rows(more: &str, recipe: &str, file: &str) -> Vec<Value> {
    let project = project(more, recipe);
    project.deliver("a.csv", file).run().exits(0);
    project.rows()
}

#[track_caller]
fn values(recipe: &str, file: &str, name: &str) -> Value {
    rows("", recipe, file).iter().map(|row| row[name].clone()).collect()
}

const PAY: &str = "pay,bonus\n1000,200\n";
const SUM: &str = "set-column :sum exp:{ pay + bonus }";

#[test]
fn a_later_need_for_text_leaves_numbers_to_the_steps_before() {
    for later in ["hash :pay 'MD5' true", "set-type :pay string", "set-type :pay double", "mask-number :pay '#xxx'"] {
        assert_eq!(values(&format!("{SUM}\n{later}"), PAY, "sum"), json!([1200]), "{later}");
    }
    assert_eq!(values(&format!("copy :pay :p2\nhash :p2 'MD5' true\n{SUM}"), PAY, "sum"), json!([1200]));
    // A step that comes first has made it text.
    assert_eq!(values(&format!("find-and-replace :pay 's/x//'\n{SUM}"), PAY, "sum"), json!(["1000200"]));
}

#[test]
fn a_later_step_gets_the_spelling_through_those_that_pass_it_on() {
    let file = "id,pay\n1,\" 1,200.50 \"\n2,\n3,n/a\n4,-1\n5,2.50\n";
    let passing = "trim :pay\nuppercase :pay\nfill-null-or-empty :pay '0.00'\nflatten :pay\nrename :pay :p";
    let recipe =
        format!("{passing}\nfilter-row exp:{{ p < 0 }}\nset-column :twice exp:{{ p * 2 }}\nmerge :p :p :m '|'");
    assert_eq!(values(&recipe, file, "twice"), json!([2401.0, 0.0, 0.0, 5.0]));
    assert_eq!(values(&recipe, file, "m"), json!(["1,200.50|1,200.50", "0.00|0.00", "N/A|N/A", "2.50|2.50"]));
    assert_eq!(values(&recipe, file, "p"), json!(["1,200.50", "0.00", "N/A", "2.50"]));
}

#[test]
fn a_column_that_only_text_steps_read_may_hold_anything_later() {
    let project = project("", "copy :zip :raw\ntrim :zip\ndrop-nulls :id\nmask-number :zip '##xxx'");
    project.deliver("a.csv", "id,zip\n1,10115\n").run().exits(0);
    project.deliver("b.csv", "id,zip\n2,SW1A1\n").run().exits(0);
    assert_eq!(column(&project, "raw"), json!(["10115", "SW1A1"]));
}

#[test]
fn set_type_takes_what_the_reader_accepted() {
    let as_text = |kind: &str, file: &str| values(&format!("set-type :n {kind}\nset-type :n string"), file, "n");
    let english = "id,n\n1,\"1,200.50\"\n2,N/A\n3,7\n4,0.10\n";
    let german = "id;n\n1;1.200\n2;3,50\n3;0,00\n4;-1.000,5\n";
    assert_eq!(as_text("decimal", english), json!(["1200.50", null, "7", "0.10"]));
    assert_eq!(as_text("double", english), json!(["1200.5", null, "7.0", "0.1"]));
    assert_eq!(as_text("decimal", german), json!(["1200", "3.50", "0.00", "-1000.5"]));
    assert_eq!(as_text("float", german), json!(["1200.0", "3.5", "0.0", "-1000.5"]));
    assert_eq!(as_text("boolean", "id,n\n1,1\n2,NULL\n3,0\n"), json!(["true", null, "false"]));
    assert_eq!(as_text("boolean", "id,n\n1,yes\n2,N/A\n"), json!(["true", null]));
    let after_text = "filter-by-regex if-matched :n '7'\nset-type :n double";
    assert_eq!(values(after_text, english, "n"), json!([1200.5, null, 0.1]));

    project("", "set-type :n boolean").deliver("a.csv", "id,n\n1,2\n").run().exits(1).says("is not true, t");
    let unproven = "id;n\n1;1.200\n";
    project("", "set-type :n double").deliver("a.csv", unproven).run().exits(1).says("set [read] decimal");
    assert_eq!(rows("[read]\ndecimal = ','", "set-type :n double", unproven)[0]["n"], json!(1200.0));
}

#[test]
fn set_type_still_takes_what_does_not_fit_the_type_of_earlier_files() {
    let project =
        project("", "filter-row exp:{ id == 0 }\nfill-null-or-empty :n '0'\nset-type :n decimal\nset-type :n string");
    project.deliver("1.csv", "id,n\n1,N/A\n").run().exits(0);
    project.deliver("2.csv", "id,n\n1,\"1,000.5\"\n").run().exits(0);
    project.deliver("3.csv", "id,n\n0,none\n1,007\n1,0.12345678901234567890\n1,\n").run().exits(0);
    assert_eq!(column(&project, "n"), json!(["0", "1000.5", "7", "0.12345678901234567890", "0"]));
    project.deliver("4.csv", "id,n\n1,none\n").run().exits(1).says("line 2: `set-type :n decimal`");
}

#[test]
fn filling_blanks_keeps_a_columns_type_if_the_text_is_of_that_type() {
    for (more, before, value, filler, kind) in [
        ("", "", "1.5", "0.00", "float"),
        ("", "", "1", "0.5", "float"),
        ("", "", "2026-03-01", "1970-01-01", "date"),
        ("", "", "2026-03-01 10:00:00", "1970-01-01", "timestamp"),
        ("", "", "true", "false", "bool"),
        ("[columns]\nn = 'decimal(12,2)'", "", "1.50", "0", "decimal(12,2)"),
        ("", "set-type :n decimal", "1.50", "0.00", "decimal(38,2)"),
        ("", "set-type :n int", "1", "0", "int"),
        ("", "parse-as-simple-date :n 'dd.MM.yyyy'", "01.03.2026", "1970-01-01", "timestamptz"),
        ("", "", "1.5", "unknown", "text"),
        ("", "", "1", "007", "text"),
        ("", "", "2026-03-01", "01/02/2026", "text"),
        ("", "", "word", "0", "text"),
    ] {
        let project = project(more, &format!("{before}\nfill-null-or-empty :n '{filler}'"));
        project.deliver("a.csv", format!("id,n\n1,{value}\n2,\n"));
        let schema = project.ingestd(&["schema", "job.toml", "--json"]).exits(0).json();
        assert_eq!(schema["columns"][1]["type"], kind, "{before}: {value} and {filler}");
    }
}

#[test]
fn a_batch_of_blanks_is_filled_like_the_others() {
    let recipe = "set-column :m exp:{ n }\nfill-null-or-empty :m '0'\nset-column :m exp:{ m + 1 }";
    let project = project("", recipe);
    project.deliver("1.csv", "id,n\n1,\n").deliver("2.csv", "id,n\n2,5\n").run().exits(0);
    project.deliver("3.csv", "id,n\n3,\n").run().exits(0);
    assert_eq!(column(&project, "m"), json!([1, 6, 1]));
}

#[test]
fn appending_a_step_never_changes_what_earlier_steps_computed() {
    let file = "a,b,c,d\n1000,\"1,200.50\",true,2026-03-01\n7,N/A,FALSE,\n,2.50,true,2026-01-13\n7,2.5,,2026-03-01\n";
    let passing = [
        "trim :X",
        "uppercase :X",
        "fill-null-or-empty :X '0'",
        "swap :X :Y",
        "copy :X :Y true",
        "flatten :X",
        "deduplicate :X",
        "drop-nulls :X",
    ];
    let texts = ["hash :X 'MD5' true", "find-and-replace :X 's/0/9/'", "set-type :X string", "mask-number :X '#x'"];
    let computing =
        ["set-column :N exp:{ X + Y }", "set-column :N exp:{ X }", "write-as-json-map :N", "merge :X :Y :N '|'"];
    let seed = std::env::var("INGESTD_FUZZ_SEED").map_or(15, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..60 {
        let mut draw = |forms: &[&str], number: usize| {
            let mut names = ["a", "b", "c", "d"];
            random.shuffle(&mut names);
            let form = random.choice(forms).unwrap();
            form.replace('X', names[0]).replace('Y', names[1]).replace(":N", &format!(":made{number}"))
        };
        let any = [&passing[..], &texts[..1], &computing].concat();
        let steps = [draw(&any, 0), draw(&any, 1), draw(&computing, 2), draw(&computing, 3)].join("\n");
        let later =
            draw(&[&texts[..], &["drop :X", "split-to-columns :X '0'", "set-variable v exp:{ X }"]].concat(), 4);
        let made = |recipe: &str| {
            let mut rows = rows("[read]\nmax_bad_rows = 9", recipe, file);
            rows.iter_mut().for_each(|row| row.as_object_mut().unwrap().retain(|name, _| name.starts_with("made")));
            rows
        };
        assert_eq!(made(&steps), made(&format!("{steps}\n{later}")), "seed {seed}:\n{steps}\nand then {later}");
    }
}

#[test]
fn numbers_with_a_doubtful_mark_are_neither_joined_nor_guessed_at() {
    let file = "id;pay;bonus\n1;1.000;200\n";
    for recipe in [
        SUM,
        "set-column :p exp:{ pay ?: 0 }\nset-column :sum exp:{ bonus + p }\ndrop :id",
        "set-column :sum exp:{ pay * 1 + bonus }",
        "set-column :sum exp:{ pay > 500 ? 1200 : 0 }",
    ] {
        let project = project("[read]", recipe);
        project.deliver("a.csv", file).run().exits(1).says("set [read] decimal");
        project.edit_job("[read]", "[read]\ndecimal = ','").run().exits(0);
        assert_eq!(column(&project, "sum"), json!([1200]), "{recipe}");
    }
    project("", SUM).deliver("a.csv", "id,pay,bonus\n1,\"1,000\",200\n").run().exits(1).says("set [read] decimal");

    let later = project("", "set-column :label exp:{ pay + ' EUR' }");
    later.deliver("a.csv", file).run().exits(0);
    assert_eq!(column(&later, "label"), json!(["1.000 EUR"]));
    later.edit_job("' EUR'", "bonus").deliver("b.csv", "id;pay;bonus\n2;900;200\n");
    later.run().exits(1).says("set [read] decimal");
}

#[test]
fn a_column_that_is_remembered_as_text_gets_the_filler_as_written() {
    let project = project("", "fill-null-or-empty :m '0.00'\nfilter-row exp:{ m > 5 }\nrename :m :n");
    project.deliver("1.csv", "id,m\n1,1.50\n").run().exits(0);
    // As the first release left it.
    let path = "out/_loads/0000000001.json";
    let mut record: Value = serde_json::from_slice(&std::fs::read(project.path(path)).unwrap()).unwrap();
    record["memory"]["recipe"]["layout"]["columns"][1]["type"] = json!("text");
    std::fs::remove_dir_all(project.path("state")).unwrap();
    project.write(path, record.to_string()).deliver("2.csv", "id,m\n2,9.5\n3,\n4,2.50\n").run().exits(0);
    assert_eq!(column(&project, "n"), json!([1.5, "0.00", "2.5"]));
}
