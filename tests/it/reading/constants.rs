//! Columns with a `value`.

use serde_json::json;

use crate::project::Project;

const BERG: &str = "[columns]\nsupplier = { value = 'berg' }\n";

#[test]
fn a_constant_has_its_own_type_whatever_the_files_spell() {
    let project = Project::new(
        "[params]\nshop = '007'\n[read]\ndecimal = ','\ndate_format = 'dd.MM.yyyy'\nnull_values = ['NA']\n[columns]\n\
         shop = { value = 's${shop}' }\nland = { value = 'NA' }\ncode = { value = '${shop}' }\nnone = { value = '' }\n\
         vat = { value = '1.500', type = 'decimal(4,3)' }\nyear = { value = 2026 }\nday = { value = 2026-03-01 }\n\
         live = { value = true }",
    );
    project.deliver("a.csv", "id;price\n1;2,5\n").run().exits(0);
    project.deliver("b.jsonl", "{\"id\":2,\"price\":3.5}\n").run().exits(0);
    let row = |id, price| {
        json!({
            "id": id, "price": price, "shop": "s007", "land": "NA", "code": "007", "none": "", "vat": 1.5, "year": 2026,
            "day": "2026-03-01", "live": true,
        })
    };
    assert_eq!(json!(project.rows()).to_string(), json!([row(1, 2.5), row(2, 3.5)]).to_string());
}

#[test]
fn a_file_never_overrides_a_constant_and_its_column_is_kept() {
    for (more, row) in [
        ("", json!({ "id": 2, "supplier": "berg", "Supplier_1": "acme" })),
        ("maker = { from = 'supplier', optional = true }", json!({ "id": 2, "supplier": "berg", "maker": "acme" })),
        ("[read]\nother_columns = 'drop'", json!({ "id": 2, "supplier": "berg" })),
        ("id = 'int'\n[read]\nother_columns = 'drop'", json!({ "id": 2, "supplier": "berg" })),
    ] {
        let project = Project::new(&format!("{BERG}{more}"));
        project.deliver("a.csv", "id\n1\n").run().exits(0);
        project.deliver("b.csv", "Supplier,id\nacme,2\n").run().exits(0);
        project.deliver("c.csv", "Supplier,id\nacme,2\n\n").run().exits(0);
        assert_eq!(project.rows()[1..], [row.clone(), row], "{more}");
    }
    let project = Project::new(&format!("{BERG}[read]\nother_columns = 'hold'"));
    project.deliver("a.csv", "id\n1\n").run().exits(0);
    project.deliver("b.csv", "id,supplier\n2,acme\n").run().exits(1).says("new column \"supplier\"");
}

#[test]
fn a_group_gives_way_and_a_recipe_sees_the_constant() {
    let recipe = "[transform]\nrecipe = '''\nuppercase :supplier\ndrop :secret\n'''";
    let project = Project::new(&format!("match = '(?<supplier>.)\\.csv'\n{BERG}{recipe}"));
    project.deliver("a.csv", "id,secret\n1,x\n").run().exits(0);
    assert_eq!(project.rows(), [json!({ "id": 1, "supplier_1": "a", "supplier": "BERG" })]);
}

#[test]
fn typed_and_fixed_width_files_get_it_too() {
    let parquet = Project::new("");
    parquet.edit_job("jsonl", "parquet").deliver("a.csv", "id\n1\n").run().exits(0);
    let project = Project::new(BERG);
    project.deliver("a.parquet", std::fs::read(parquet.path("out/part-0000000001.parquet")).unwrap()).run().exits(0);
    let fixed = Project::new(&format!("{BERG}id = {{ at = '1-2', type = 'int' }}\n[read]\nformat = 'fixed'"));
    fixed.deliver("a.dat", "01\n").run().exits(0);
    assert_eq!([project.rows(), fixed.rows()].concat(), vec![json!({ "id": 1, "supplier": "berg" }); 2]);
}

#[test]
fn a_snapshot_follows_a_changed_parameter() {
    let project = Project::new("[params]\ns = 'old'\n[columns]\nsupplier = { value = '${s}' }");
    project.edit_job("[sink]", "[sink]\nmode = 'snapshot'").deliver("a.csv", "id\n1\n").run().exits(0);
    project.edit_job("old", "new").run().exits(0);
    assert_eq!(project.rows(), [json!({ "id": 1, "supplier": "new" })]);
}

#[test]
fn a_value_that_cannot_work_is_a_config_problem() {
    for (column, words) in [
        ("value = '1,5', type = 'float'", "does not fit the type float"),
        ("value = '01/02/2026', type = 'date'", "does not fit the type date"),
        ("value = 'NA', type = 'int'", "does not fit the type int"),
        ("value = '${nobody}'", "unknown parameter"),
        ("value = '${date:yyyy}'", "cannot have a date"),
        ("value = [1]", "a constant is text"),
        ("value = 'a', from = 'b'", "remove `from` or `value`"),
    ] {
        Project::new(&format!("[columns]\nc = {{ {column} }}")).ingestd(&["check", "job.toml"]).exits(78).says(words);
    }
}
