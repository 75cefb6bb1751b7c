//! Steps that protect the sink hold a file when they cannot do their work.

use serde_json::json;

use super::{column, project};

const FILE: &str = "id,qty,email_address,col1\n1,-1,a@example.com,x\n";
const HIDING: [&str; 5] = [
    "hash :email 'SHA-256' true",
    "mask-number :email '#x'",
    "drop :email",
    "rename :email :e\nlowercase :e\nfind-and-replace :e 's/x//'\nmask-shuffle :e",
    "copy :email :e\nhash :e 'MD5' true\ndrop :email",
];

#[test]
fn a_protective_step_on_a_column_that_no_file_has_had_holds_the_file_unless_it_is_optional() {
    for step in [
        "send-to-error exp:{ qtty < 0 }",
        "send-to-error-and-continue exp:{ qtty < 0 }",
        "filter-row exp:{ qtty < 0 }",
        "fail exp:{ qtty < 0 }",
        "filter-by-regex if-matched :qtty '-.*'",
        "filter-empty-or-null :id,:qtty",
        "drop-nulls :qtty",
        "deduplicate :qtty",
        "hash :qtty 'MD5'",
        "mask-number :qtty '#'",
        "mask-shuffle :qtty",
        "drop :qtty",
    ] {
        let project = project("[read]\nmax_bad_rows = '100%'", step);
        let run = project.deliver("a.csv", FILE).run().exits(1).says("no file of the job has had a column");
        assert!(project.rows().is_empty(), "{step}");
        project.follow_advice(&run.says("did you mean \"qty\""), "optional").run().exits(0);
    }
    project("", "drop :email").deliver("a.csv", FILE).run().exits(1).says("did you mean \"email_address\"");
}

#[test]
fn names_that_a_step_can_do_without_hold_nothing() {
    for recipe in [
        "drop :ghost,:col2",
        "drop :email,:email_address",
        "rename :qty :qty_old\ndrop :qty",
        "set-column :body exp:{ '{\"k\":1}' }\nparse-as-json :body\ndrop :body",
        "set-variable low exp:{ qty < -5 }\nfilter-row exp:{ low }",
        "send-to-error-and-continue exp:{ id < 0 }\nfail exp:{ dq_failure > 0 }",
        "group-by :id count() as :n\nfilter-row exp:{ n > 1 }",
        "fill-null-or-empty :region 'x'\ndrop-nulls :region",
        "trim :qtty",
    ] {
        assert_eq!(project("", recipe).deliver("a.csv", FILE).run().exits(0).json()["rows"], 1, "{recipe}");
    }
    let grouped = project("match = '(?<shop>a).csv'", "filter-row exp:{ shop == 'b' }");
    grouped.deliver("a.csv", FILE).run().exits(0);
    let without_rows = project("", "parse-as-json :body\nhash :body_email 'MD5'");
    without_rows.deliver("a.csv", "id,body\n").run().exits(0);
}

#[test]
fn a_column_counts_as_had_if_a_late_row_another_file_or_an_earlier_load_has_it() {
    let project = project("[read]\nformat = 'text'", "parse-as-json :text\nfilter-row exp:{ text_void == true }");
    let lines = "{\"n\":1}\n".repeat(200_000);
    project.deliver("1.log", "{\"n\":1}\n").deliver("2.log", format!("{lines}{{\"n\":2,\"void\":true}}\n"));
    assert_eq!(project.run().exits(0).json()["rows_filtered"], 1);
    project.edit_job("filter-row", "trim :text_n\nfilter-row").deliver("3.log", "{\"n\":3}\n").run().exits(0);
}

#[test]
fn a_file_that_lacks_a_hidden_column_and_brings_a_new_one_is_held() {
    let formats = [
        ("csv", "id,email,n\n1,a@example.com,1\n", "age,mail,id,n\n3,clear@example.com,2,1\n"),
        ("jsonl", r#"{"id":1,"email":"a@example.com"}"#, r#"{"id":2,"contact":"clear@example.com"}"#),
    ];
    for (recipe, (extension, before, after)) in HIDING.iter().flat_map(|recipe| formats.map(|own| (recipe, own))) {
        for mode in ["append", "snapshot"] {
            let project = project("", recipe);
            project.edit_job("[sink]", &format!("[sink]\nmode = '{mode}'"));
            project.deliver(&format!("1.{extension}"), before).run().exits(0);
            std::fs::remove_file(project.path(format!("in/1.{extension}"))).unwrap();
            let run = project.deliver(&format!("2.{extension}"), after).run().exits(1).says("in the clear");
            assert_eq!(column(&project, "id"), json!([1]), "{recipe}");
            project.follow_advice(&run, "from").run().exits(0);
            assert!(!json!(project.rows()).to_string().contains("clear@"), "{recipe}");
        }
    }
}

#[test]
fn in_a_first_load_the_file_without_the_hidden_column_is_held_wherever_it_stands() {
    for (good, bad) in [("1", "2"), ("2", "1")] {
        let project = project("", HIDING[0]);
        project.deliver(&format!("{good}.jsonl"), r#"{"id":1,"email":"a"}"#).deliver("0.jsonl", r#"{"id":0}"#);
        project.deliver(&format!("{bad}.jsonl"), r#"{"id":2,"mail":"b"}"#).run().exits(1);
        assert_eq!(column(&project, "id"), json!([0, 1]));
    }
}

#[test]
fn a_renamed_key_that_a_step_finds_and_a_name_that_a_step_makes_alike_are_held() {
    let parsed = project("[read]\nformat = 'text'", "parse-as-json :text\nhash :text_email 'MD5' true");
    parsed.deliver("1.log", r#"{"id":1,"email":"a"}"#).run().exits(0);
    let run = parsed.deliver("2.log", r#"{"id":2,"phone":"b"}"#).run().exits(1).says("text_phone");
    parsed.follow_advice(&run, "optional").run().exits(0);

    let cleansed = project("", "cleanse-column-names\nhash :e_mail 'MD5' true");
    cleansed.deliver("1.jsonl", r#"{"id":1,"E-Mail":"a"}"#).run().exits(0);
    cleansed.deliver("2.jsonl", r#"{"id":2,"E.Mail":"b"}"#).run().exits(1).says("in the clear");
}

#[test]
fn a_hidden_column_may_be_missing_or_a_new_one_may_come_but_not_both() {
    let project = project("", "hash :email 'MD5' true\ndrop :note,:remark");
    for (name, record) in [
        ("1", r#"{"id":1,"email":"a","note":"x"}"#),
        ("2", r#"{"id":2}"#),
        ("3", r#"{"id":3,"email":"a","note":"x","town":"y"}"#),
        ("4", r#"{"id":4,"town":"y"}"#),
        ("5", r#"{"id":5,"email":"a","remark":"x"}"#),
    ] {
        project.deliver(&format!("{name}.jsonl"), record).run().exits(0);
    }
    let run = project.deliver("6.jsonl", r#"{"id":6,"age":3}"#).run().exits(1);
    project.follow_advice(&run, "optional").run().exits(0);
}

#[test]
fn a_sample_warns_of_what_a_load_would_hold() {
    let project = project("", "send-to-error exp:{ qtty < 0 }");
    project.deliver("a.csv", FILE).ingestd(&["preview", "job.toml"]).exits(0).says("would be held");
}

#[test]
fn a_second_column_of_a_protected_name_is_held() {
    for recipe in HIDING.into_iter().chain(["filter-row exp:{ email == 'x' }"]) {
        let project = project("", recipe);
        let run = project.deliver("1.csv", "id,email,email\n1,a,b\n").run().exits(1).says("read as \"email_1\"");
        project.follow_advice(&run, "optional").run().exits(0);
    }
    for (more, recipe, file) in [
        ("[columns]\nemail = { from = ['email', 'mail'] }", HIDING[0], "id,email,mail\n1,a,b\n"),
        ("[columns]\nemail = { from = 'mail' }", HIDING[0], "id,mail,mail\n1,a,b\n"),
        ("", "cleanse-column-names\ndrop :e_mail", "id,e_mail,E Mail\n1,a,b\n"),
    ] {
        project(more, recipe).deliver("1.csv", file).run().exits(1).says("twice");
    }
    let both = project("", "drop :email,:email_1");
    both.deliver("1.csv", "id,email,email,n,n,email_2026\n1,a,b,2,3,4\n").run().exits(0);
}

#[test]
fn values_that_move_out_of_a_hidden_column_are_held() {
    const FIRST: &str = r#"{"id":1,"email":"a","u":{"n":1}}"#;
    // Parquet has objects as structs, and the other formats as JSON.
    for (recipe, format) in [(HIDING[0], "'jsonl'"), (HIDING[2], "'parquet'")] {
        for (name, file, code) in [
            ("2.jsonl", "{\"id\":2,\"email\":\"b\"}\n{\"id\":3,\"mail\":\"c\"}\n", 1),
            ("2.jsonl", r#"{"id":2,"email":"","contact":"c"}"#, 1),
            ("2.csv", "id,email,u,email_address\n2,,,c\n", 1),
            ("2.jsonl", r#"{"id":2,"u":{"n":1,"contact":"c"}}"#, 1),
            ("2.jsonl", r#"{"id":2,"u":{"n":1}}"#, 0),
            ("2.jsonl", r#"{"id":2,"email":"b","email_kind":"work","u":{"town":"c"}}"#, 0),
            ("2.jsonl", "{\"id\":2,\"email\":\"b\"}\n{\"id\":3,\"town\":\"c\",\"email_ok\":false}\n", 0),
        ] {
            let project = project("", recipe);
            project.edit_job("'jsonl'", format).deliver("1.jsonl", FIRST).run().exits(0);
            let run = project.deliver(name, file).run();
            assert_eq!(run.code, Some(code), "{recipe}: {file}: {}", run.stderr);
            if code == 1 {
                project.follow_advice(&run.says("in the clear"), "optional").run().exits(0);
            }
        }
    }
    let unused = project("", "drop :filler");
    unused.deliver("1.csv", "id,filler\n1,\n").run().exits(0);
    unused.deliver("2.csv", "id,filler,town\n2,,Oslo\n").run().exits(0);
}

#[test]
fn a_guard_outlasts_the_sinks_history() {
    let held = |mode: &str| {
        let project = project("", "drop :ssn");
        project.edit_job("[sink]", &format!("[sink]\nmode = '{mode}'"));
        project.deliver("1.csv", "id,ssn\n1,1\n").run().exits(0);
        std::fs::remove_file(project.path("in/1.csv")).unwrap();
        project.deliver("2.csv", "id,tax\n2,2\n").run().exits(1);
        project
    };
    let stays_held = |project: &crate::project::Project| {
        let run = project.ingestd(&["retry", "job.toml"]).exits(1).says("in the clear");
        project.follow_advice(&run, "from").run().exits(0);
        assert_eq!(project.rows().last(), Some(&json!({ "id": 2 })));
    };
    for mode in ["append", "snapshot"] {
        let lost = held(mode);
        std::fs::remove_dir_all(lost.path("out")).unwrap();
        lost.ingestd(&["resync", "job.toml"]);
        stays_held(&lost);
    }
    let reset = held("append");
    reset.ingestd(&["schema", "job.toml", "--reset"]).exits(0);
    // A load without the column must not make the job forget it either.
    reset.deliver("0.csv", "id\n0\n").run().exits(1);
    stays_held(&reset);

    let moved = held("append");
    moved.ingestd(&["replay", "job.toml", "--version", "1", "--sink", "other"]).exits(1).says("in the clear");
    std::fs::rename(moved.path("job.toml"), moved.path("new.toml")).unwrap();
    moved.ingestd(&["run", "new.toml"]).exits(1);
    moved.write("new.toml", std::fs::read_to_string(moved.path("new.toml")).unwrap().replace("'out'", "'out2'"));
    moved.ingestd(&["run", "new.toml"]).exits(1).says("in the clear");
}

#[test]
fn a_file_that_lacks_a_checked_column_and_brings_a_new_one_is_held() {
    let project = project("", "send-to-error exp:{ qty < 0 }");
    project.deliver("1.csv", "id,qty,z\n1,1,a\n").run().exits(0);
    project.deliver("2.csv", "id,z\n2,a\n").deliver("3.csv", "id,qty,z,town\n3,,a,Oslo\n").run().exits(0);
    let run = project.deliver("4.csv", "id,z,amount\n4,a,-5\n").run().exits(1).says("unchecked");
    project.edit_job("[sink]", "[columns]\nqty = { from = ['qty', 'amount'] }\n[sink]").run().exits(0);
    run.says("from = [\"qty\", \"amount\"]");
    assert_eq!(column(&project, "id"), json!([1, 2, 3]));
}
