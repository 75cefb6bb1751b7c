//! Directives that users write in Rhai.

use serde_json::json;

use crate::project::Project;

fn project(recipe: &str, script: &str, delivery: &str) -> Project {
    let project = super::project("[read]\nmax_bad_rows = 5", recipe);
    project.edit_job("[sink]", "[sink]\nrejects = 'rejects'");
    project.write("directives/mine.rhai", script).deliver("a.csv", delivery);
    project
}

#[test]
fn the_example_checks_barcodes() {
    let script = include_str!("../../../config/directives/check-gtin.rhai");
    let delivery = "n,ean\n1,4006381333931\n2,4006381333932\n3,\n4,96385074\n";
    let strict = project("mine :ean\nkeep :ean", script, delivery);
    assert_eq!(strict.run().exits(0).json()["rows_rejected"], 1);
    assert_eq!(
        strict.rows(),
        [json!({"ean": "04006381333931"}), json!({"ean": null}), json!({"ean": "00000096385074"})]
    );
    assert!(strict.json_lines("rejects")[0].to_string().contains("4006381333932 is not a valid barcode"));
    let lenient = project("mine :ean :ok", script, delivery);
    lenient.run().exits(0);
    assert_eq!(lenient.rows()[1], json!({"n": 2, "ean": "4006381333932", "ok": false}));
}

#[test]
fn the_manuals_script_drops_rejects_and_adds() {
    let script = include_str!("../../../docs/scripts.md").split("```rust").nth(1).unwrap().split("```").next().unwrap();
    let project = project("mine :net 50", script, "n,net\n1,\n2,-1\n3,10\n");
    assert_eq!(project.run().exits(0).json()["rows_rejected"], 1);
    assert_eq!(project.rows(), [json!({"n": 3, "net": 10, "gross": 15.0})]);
}

#[test]
fn values_that_are_only_read_keep_their_type() {
    let script = "//! Blanks columns.\n//! argument names: columns\n//! argument text: text\n//! argument flag: boolean\n\
        row.day.trim(); row.note = text + row.day.len() + flag; for name in names { row[name] = (); }";
    let recipe = "mine :a,:b 'x' true\nformat-date :day 'dd.MM.'";
    let project = project(recipe, script, "a,b,day,exact\n1,x,2026-03-31,0.12345678901234567890123\n");
    project.run().exits(0);
    let row = &project.rows()[0];
    assert_eq!(json!([row["a"], row["b"], row["day"], row["note"]]), json!([null, null, "31.03.", "x10true"]));
    project.ingestd(&["preview", "job.toml", "--json"]).says("0.12345678901234567890123");
}

#[test]
fn a_broken_script_fails_only_the_recipes_that_name_it() {
    for (script, words) in [
        ("//! Help.\n\nlet = 1;", "line 3"),
        ("//! Help.\nrow.a = typo;", "typo"),
        ("//! Help.\n//! argument a: colum", "did you mean `column`"),
        ("row.a = 1;", "no help"),
        ("//! Help.\neval(\"1\");", "line 2"),
        ("//! Help.\nprint(1);", "line 2"),
        ("//! Help.\nimport \"other\";", "line 2"),
    ] {
        project("mine :a", script, "a\n1\n").run().exits(78).says("mine.rhai").says(words);
        project("drop :b", script, "a,b\n1,2\n").run().exits(0);
    }
    project("drop :b", "", "a,b\n1,2\n").write("directives/drop.rhai", "//! Help.").run().exits(78).says("built-in");
}

#[test]
fn a_script_has_no_clock_and_cannot_sleep() {
    for call in ["sleep(1000)", "timestamp()"] {
        let project = project("mine", &format!("//! Help.\n{call};"), "a\n1\n");
        project.run().exits(0);
        assert!(project.json_lines("rejects")[0].to_string().contains("Function not found"));
    }
}

#[test]
fn passing_a_limit_holds_the_file() {
    for code in [
        "loop {}",
        "loop { try { loop {} } catch {} }",
        "fn f() { f() } f();",
        "let s = \"x\"; loop { s += s; }",
        "let s = \"\"; s.pad(900000, 'x'); let t = s; s.replace(\"x\", t);",
        "let a = []; loop { a = [a]; }",
        "let a = []; for i in 0..990 { a = [a]; } a.to_string(); loop {}",
        "let s = \"\"; s.pad(900000, 'x'); let m = #{}; for i in 0..2000 { m[`${i}`] = s + i; }",
    ] {
        let run = project("mine", &format!("//! Help.\n{code}"), "a\n1\n2\n").run();
        assert!(run.code == Some(1) && run.stderr.contains("passes its limit"), "{code}: {}", run.stderr);
    }
}
