//! `ingestd rejects`.

use calamine::{Data, Reader};
use serde_json::{Value, json};

use super::{lenient, reasons, report, workbook};
use crate::delivery::rig::Rig;
use crate::project::Project;
use crate::reading::fixtures::zip;
use crate::servers::Server;

const PRICES: &str = "[columns]\nprice = { type = 'decimal(9,2)', from = ['price', 'Preis'] }\n[checks]\nprice.min = 1";

/// These keys of each row of the report.
fn outline(project: &Project, arguments: &[&str], keys: &[&str]) -> Value {
    let row = |row: &Value| keys.iter().map(|key| row[key].clone()).collect::<Value>();
    report(project, arguments).iter().map(row).collect()
}

#[test]
fn a_held_file_has_all_its_bad_rows_in_the_senders_terms() {
    let project = Project::new(PRICES);
    let rows = "007;gratis\nA2;2,50\n\"=1+1;\nü\";-0,50\nA4;3,00;more\nA5;4,00\n";
    project.deliver("berg.csv", format!("Artikel;Preis\n{rows}")).run().exits(1);
    project.ingestd(&["rejects", "job.toml"]).exits(0).says("3 rows did not load");
    project.ingestd(&["rejects", "job.toml", "--out", "r.xlsx"]).exits(0);
    let mut book: calamine::Xlsx<_> = calamine::open_workbook(project.path("r.xlsx")).unwrap();
    assert!(book.worksheet_formula("Rejects").unwrap().is_empty());
    let sheet = book.worksheet_range("Rejects").unwrap();
    assert_eq!(sheet.get((1, 5)), Some(&Data::String("007".into())));
    let line = |row: &[Data]| Vec::from_iter([&row[..1], &row[2..]].concat().iter().map(Data::to_string)).join("|");
    let held = "berg.csv|held: this file was not loaded";
    let expected = [
        "File|Status|Line|Reasons|Artikel|Preis|Row as sent".to_owned(),
        format!("{held}|2|Preis: \"gratis\" is not a number|007|gratis|"),
        format!("{held}|4|Preis: \"-0.50\" is below the minimum of 1|=1+1;\nü|-0,50|"),
        format!("{held}|6|the row has 3 fields where 2 are expected|A4|3,00|A4;3,00;more"),
    ];
    assert_eq!(Vec::from_iter(sheet.rows().map(line)), expected);

    project.ingestd(&["rejects", "job.toml", "berg.csv", "--out", "r.csv"]).exits(0);
    let text = std::fs::read_to_string(project.path("r.csv")).unwrap();
    assert!(text.starts_with("\u{feff}\"File\",") && text.contains(",\"'=1+1;\nü\",\"-0,50\","), "{text}");

    project.deliver("berg.csv", "Artikel;Preis\nA2;2,50\n").run().exits(0);
    assert_eq!(reasons(&project), [""; 0]);
}

#[test]
fn rejects_are_found_wherever_they_are_kept() {
    let hiding = "[transform]\nrecipe = 'drop :note'";
    for (sink, more) in [("", ""), ("rejects = 'bad'", ""), ("", hiding)] {
        let project = lenient(&format!("n.min = 1\n{more}"));
        project.edit_job("[sink]", &format!("[sink]\n{sink}")).deliver("a.csv", "n,note\n1,x\n0,y\n").run().exits(0);
        std::fs::remove_file(project.path("in/a.csv")).unwrap();
        let expected = json!([["a.csv", "rejected", 3, { "n": "0", "note": "y" }]]);
        assert_eq!(outline(&project, &["a.csv"], &["file", "status", "line", "cells"]), expected);
    }
}

fn a_tables_refusals_are_reported_held_or_not(server: Server) {
    let rig = Rig::new(Server::Local, server, "[checks]\namount.min = 1", "lineage = true");
    rig.sql().run("CREATE TABLE orders (id text NOT NULL, amount int, _source_file text NOT NULL, _loaded_at text)");
    rig.source.write("a.csv", "id,amount\na,0\n,1\nc,1\n");
    for (status, code, ids) in [("held", 1, &[][..]), ("rejected", 0, &["c"])] {
        rig.loads(code, ids);
        let expected = json!([[status, 2, { "id": "a", "amount": "0" }], [status, 3, { "id": "", "amount": "1" }]]);
        assert_eq!(outline(&rig, &[], &["status", "line", "cells"]), expected);
        rig.configure("[checks]\namount.min = 1\n[read]\nmax_bad_rows = 2", "lineage = true");
    }
}

#[test]
fn sqlites_refusals_are_reported() {
    a_tables_refusals_are_reported_held_or_not(Server::Sqlite);
}

#[test]
#[ignore = "needs the servers of scripts/test"]
fn postgres_refusals_are_reported() {
    a_tables_refusals_are_reported_held_or_not(Server::Postgres);
}

#[test]
fn replaced_and_unloaded_deliveries_are_marked() {
    let project = lenient("n.min = 1");
    project.edit_job("settle", "on_change = 'replace'\nsettle");
    project.deliver("a.csv", "id,n\na,1\nb,0\n").deliver("b.csv", "id,n\nc,0\nd,1\n").run().exits(0);
    project.deliver("a.csv", "id,n\na,1\nb,2\ne,-1\n").run().exits(0);
    project.ingestd(&["unload", "job.toml", "b.csv"]).exits(0);
    let expected = json!([["a.csv", "rejected", 4], ["a.csv", "replaced", 3], ["b.csv", "unloaded", 2]]);
    assert_eq!(outline(&project, &[], &["file", "status", "line"]), expected);
    project.ingestd(&["rejects", "job.toml"]).exits(0).says("unloaded");
    std::fs::remove_dir_all(project.path("state")).unwrap();
    assert_eq!(outline(&project, &["b.csv"], &["status"]), json!([["unloaded"]]));
}

#[test]
fn a_snapshot_reports_an_unchanged_file_once() {
    let project = lenient("n.min = 1");
    project.edit_job("[sink]", "[sink]\nmode = 'snapshot'");
    project.deliver("a.csv", "id,n\na,1\nb,0\n").deliver("b.csv", "id,n\nc,0\n").run().exits(0);
    project.deliver("b.csv", "id,n\nc,10\n").run().exits(0);
    assert_eq!(outline(&project, &[], &["file", "status"]), json!([["a.csv", "rejected"], ["b.csv", "replaced"]]));
}

#[test]
fn the_member_and_the_sheet_are_named() {
    let (project, book) = (lenient("n.min = 1"), workbook("March", &[&["id", "n"], &["a, b", "0"]]));
    project.deliver("a.xlsx", &book).deliver("b.zip", zip(&[("x.xlsx", &book)]));
    project.deliver("c.zip", zip(&[("x.csv", b"id,n\na,1\n"), ("y.csv", b"id,n\nb,0\n")])).run().exits(0);
    assert_eq!(outline(&project, &[], &["part"]), json!([["sheet \"March\""], ["x.xlsx, sheet \"March\""], ["y.csv"]]));
    assert_eq!(report(&project, &["a.xlsx"])[0]["cells"], json!({ "id": "a, b", "n": "0" }));
}

#[test]
fn a_file_that_is_held_as_a_whole_says_why_in_plain_words() {
    let project = Project::new("[transform]\nrecipe = \"fail exp:{ cur != 'EUR' } 'prices must be in euros'\"");
    project.deliver("a.csv", "id,cur\na,EUR\n").run().exits(0);
    project.deliver("a.csv", "id,cur\nb,EUR\nc,EUR\n").deliver("b.csv", "id,cur\nc,EUR\nd,USD\n");
    project.deliver("c.csv", b"id,cur\nM\xfcller,EUR\n").deliver("d.zip", "PK\u{3}\u{4}cut");
    project.run().exits(1).says(": prices must be in euros");
    let all = reasons(&project);
    let changed = "null: the file differs from the one that was loaded under this name";
    assert_eq!((all.len(), &*all[0], &*all[1]), (4, changed, "3: prices must be in euros"));
    let ours = ["[", "ingestd", project.path("").to_str().unwrap()].map(str::to_owned);
    assert!(all.iter().all(|reason| ours.iter().all(|word| !reason.contains(word))), "{all:?}");
}

#[test]
fn no_sender_sees_anothers_rows() {
    for (old, new) in
        [("url = 'in'", "url = 'in/${who}'"), ("settle", "recursive = true\nmatch = '.*${who}.csv'\nsettle")]
    {
        let project = Project::new("[read]\nmax_bad_rows = 1\n[checks]\nn.min = 1\n[params]\nwho = 'a'");
        project.edit_job(old, new);
        for who in ["a", "b"] {
            project.deliver(&format!("{who}/1{who}.csv"), format!("id,n\n{who},0\nx,1\n"));
            project.deliver(&format!("{who}/2{who}.csv"), format!("id,n\n{who},0\n{who},0\n"));
            project.ingestd(&["run", "job.toml", "--param", &format!("who={who}")]).exits(1);
        }
        for who in ["a", "b"] {
            let rows = report(&project, &["--param", &format!("who={who}")]);
            assert_eq!(Vec::from_iter(rows.iter().map(|row| row["cells"]["id"].as_str().unwrap())), [who; 3]);
        }
    }
}

#[test]
fn rejects_of_the_first_release_show_without_their_remedies() {
    let project = lenient("[columns]\nn = 'int'");
    project.deliver("a.csv", "id,n\na,1\nb,x\n").run().exits(0);
    let reason = r#""x" does not fit the int column "n""#;
    let released = json!({
        "file": project.json_lines("out/_rejects")[0]["file"], "line": 3, "record": "b,x",
        "reason": format!("{reason}: correct the value, or set the column's type in [columns]"),
    });
    let file = std::fs::read_dir(project.path("out/_rejects")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(&file, format!("{released}\n")).unwrap();
    assert_eq!(outline(&project, &[], &["line", "reasons", "record"]), json!([[3, [reason], "b,x"]]));
    std::fs::write(&file, "{\"file\"").unwrap();
    project.ingestd(&["rejects", "job.toml"]).exits(1).says("are damaged");
}

#[test]
fn a_slip_in_a_name_is_no_clean_report() {
    let project = lenient("n.min = 1");
    project.deliver("a.csv", "id,n\na,1\n").run().exits(0);
    project.ingestd(&["rejects", "job.toml", "a.csv", "--out", "r.xlsx"]).exits(0).says("Wrote 0 rows");
    project.ingestd(&["rejects", "job.toml", "b.csv"]).exits(1).says("b.csv has neither loaded nor been held");
    project.ingestd(&["rejects", "job.toml", "--out", "r.pdf"]).exits(2);
    project.ingestd(&["rejects", "job.toml", "--out", "none/r.csv"]).exits(1).says("cannot be written");
}

#[test]
fn what_a_recipe_has_worked_out_stays_ours() {
    let recipe = "set-column :margin exp:{ price * 0.63 }\nset-column :price exp:{ price * 7 }";
    let project = lenient(&format!("margin.max = 500\nprice.max = 9\n[transform]\nrecipe = '''{recipe}'''"));
    project.deliver("a.csv", "sku,price\na,1000\n").run().exits(0);
    let shown = json!(report(&project, &[])).to_string();
    assert!(shown.contains("price: the value is above the maximum of 9"), "{shown}");
    assert!(["margin", "630", "7000", "of 500"].iter().all(|ours| !shown.contains(ours)), "{shown}");
}

#[test]
fn rejects_are_listed_once_after_a_rebuild_and_counted_once_they_are_gone() {
    let project = lenient("price.min = 1");
    project.deliver("a.csv", "sku,price\na,0\nb,0\nc,5\n").run().exits(0);
    project.ingestd(&["rebuild", "job.toml"]).exits(0);
    assert_eq!(outline(&project, &[], &["status", "line"]), json!([["rejected", 2], ["rejected", 3]]));
    std::fs::remove_dir_all(project.path("out/_rejects")).unwrap();
    let reasons = json!([[["2 rows did not load, and the details are no longer kept"]]]);
    assert_eq!(outline(&project, &[], &["reasons"]), reasons);
}
