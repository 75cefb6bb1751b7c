//! The guide's story from end to end: twelve price lists, each written in its own way, into PostgreSQL and Delta.

use std::fs;

use arrow::array::AsArray;
use arrow::datatypes::Decimal128Type;
use calamine::Reader;
use encoding_rs::{Encoding, SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::checks::workbook;
use crate::delivery::rig::Place;
use crate::project::Project;
use crate::reading::fixtures::{gzip, zip};
use crate::servers::Server;
use crate::sql::Sql;

const TEMPLATE: &str = r#"
[source]
url = "in/${supplier}"
settle = "0s"
on_change = "replace"

[read]
other_columns = "drop"
max_bad_rows = 10

[columns]
supplier = { value = "${supplier}" }
sku = "text"
name = "text"
price = { type = "decimal(12,2)", round = "half_up" }

[checks]
sku = { required = true, unique = true, references = { url = "products.csv", column = "code" } }
price = { required = true, min = 0.01, max = 100000 }

[on_load]
command = ["sh", "-c", "cat >> events"]

[[sink]]
url = "lake"
format = "delta"
"#;

/// Its list has the product 007 at 1234.50 and 008 at 0.99, and one row that is bad.
struct Supplier {
    name: &'static str,
    keys: &'static str,
    file: &'static str,
    content: Vec<u8>,
    /// The name of 007. That of 008 is `b`.
    product: &'static str,
    /// The line of the bad row, its reasons and its own cells, as the report has them.
    report: &'static str,
}

fn encoded(encoding: &'static Encoding, text: &str) -> Vec<u8> {
    encoding.encode(text).0.into_owned()
}

fn suppliers() -> Vec<Supplier> {
    let own = |name, keys, (file, content), product, report| Supplier { name, keys, file, content, product, report };
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let rows: [&[&str]; 6] = [
        &["Price list"],
        &[],
        &["SKU", "Name", "Price"],
        &["'007", "Tea", "1234.495"],
        &["'008", "b", "0.99"],
        &["'009", "c", "on request"],
    ];
    vec![
        own(
            "acme",
            "",
            ("list.csv", "sku,name,price\n007,Bolt,1234.5\n008,b,0.99\n999,c,1\n".into()),
            "Bolt",
            r#"4|sku: "999" is not among the known values|999|c|1"#,
        ),
        own(
            "berg",
            "read = { encoding = 'windows-1252', decimal = ',' }\n\
             columns = { sku.from = 'Artikel', name.from = 'Name', price.from = 'Preis' }",
            (
                "preise.csv",
                encoded(
                    WINDOWS_1252,
                    "Preisliste März\r\n\r\nArtikel;Name;Preis\r\n007;Käse;1.234,50\r\n009;c;gratis\r\n008;b;0,99\r\n",
                ),
            ),
            "Käse",
            r#"5|Preis: "gratis" is not a number|009|c|gratis"#,
        ),
        own(
            "costa",
            "read.decimal = ','\ncolumns.price = { from = 'Prix' }",
            ("tarif.csv", "\u{feff}SKU;Name;Prix\n007;Café;1 234,50 €\n008;b;0,99 €\n007;c;2,00 €\n".into()),
            "Café",
            r#"4|SKU: "007" is not unique, as an earlier row has it|007|c|2,00 €"#,
        ),
        own(
            "dahl",
            "read.decimal = ','",
            ("priser.tsv", utf16("\u{feff}Price\tName\tSku\r\n1234,5\tSmør\t007\r\n0,99\tb\t008\r\n0\tc\t\r\n")),
            "Smør",
            "4|Sku: a value is required\nPrice: \"0.00\" is below the minimum of 0.01|0|c|",
        ),
        own(
            "eddy",
            "",
            ("list.xlsx", workbook("March", &rows)),
            "Tea",
            r#"6|Price: "on request" is not a number|009|c|on request"#,
        ),
        own(
            "fuji",
            "read.encoding = 'shift_jis'\ncolumns = { sku.from = '品番', name.from = '品名', price.from = '単価' }",
            ("kakaku.csv", encoded(SHIFT_JIS, "品番,品名,単価\n007,緑茶,\"1,234.5\"\n008,b,0.99\n009,c,\n")),
            "緑茶",
            "4|単価: a value is required|009|c|",
        ),
        own(
            "gray",
            "read.skip_footer = 'totals'\ncolumns.price = { from = 'Unit Price' }",
            (
                "export.csv.gz",
                gzip(
                    b"SKU,Name,Unit Price,Stock\n007,Nut,\"$1,234.50\",1\n008,b,$0.99,2\n009,=1+1,($5.00),4\n\
                      Total,,\"$1,230.49\",7\n",
                ),
            ),
            "Nut",
            r#"4|Unit Price: "-5.00" is below the minimum of 0.01|009|=1+1|($5.00)|4"#,
        ),
        own(
            "huber",
            "",
            (
                "liste.zip",
                zip(&[("a.csv", "sku|name|price\n007|Müsli|1'234.50\n008|b|0.99\n009|c|1'000'000\n".as_bytes())]),
            ),
            "Müsli",
            r#"4|price: "1000000.00" is above the maximum of 100000|009|c|1'000'000"#,
        ),
        own(
            "ito",
            "columns.sku = { from = 'id' }",
            (
                "items.jsonl",
                r#"{"id":"007","name":"Soy","price":1234.5}
{"id":"008","name":"b","price":0.985}
{"id":"7","name":"c","price":1}
"#
                .into(),
            ),
            "Soy",
            r#"3|id: "7" is not among the known values|7|c|1"#,
        ),
        own(
            "janda",
            "read.decimal = ','",
            (
                "cenik.xml",
                encoded(
                    WINDOWS_1250,
                    "<?xml version='1.0' encoding='windows-1250'?>\n<list>\n\
                     <item sku='007'><name>Čaj</name><price>1234,50</price></item>\n\
                     <item sku='008'><name>b</name><price>0,99</price></item>\n\
                     <item sku='009'><name>c</name><price>0</price></item>\n</list>\n",
                ),
            ),
            "Čaj",
            r#"5|price: "0.00" is below the minimum of 0.01|009|c|0"#,
        ),
        own(
            "kirov",
            "read = { encoding = 'windows-1251', header = false, decimal = ',' }\n\
             columns = { sku.from = 'col1', name.from = 'col2', price.from = 'col3' }",
            ("prais.csv", encoded(WINDOWS_1251, "007;Чай;1234,50\n008;b;0,99\n009;c;5,00-\n")),
            "Чай",
            r#"3|col3: "-5.00" is below the minimum of 0.01|009|c|5,00-"#,
        ),
        own(
            "lind",
            "read = { format = 'fixed', skip_lines = '^H', trailer = '^T(?<rows>\\d+)$' }\n\
             columns = { sku.at = '2-4', name.at = '5-9', price.at = '10-17' }",
            ("PRICES.DAT", "H20260301\nD007Salt 01234.50\nD008b    00000.99\nD010c    00001.00\nT0003\n".into()),
            "Salt",
            r#"4|sku: "010" is not among the known values|010|c|00001.00"#,
        ),
    ]
}

/// Each as `supplier|sku|name|price`, in order.
fn rows_in_delta(project: &Project) -> Vec<String> {
    let (lake, mut rows) = (Place::at(&project.path("lake")), Vec::new());
    for file in lake.delta_files(&lake.paths()) {
        for batch in ParquetRecordBatchReaderBuilder::try_new(lake.read(&file)).unwrap().build().unwrap() {
            let batch = batch.unwrap();
            let text = |name: &str, row| batch[name].as_string::<i32>().value(row).to_owned();
            let price = |row| batch["price"].as_primitive::<Decimal128Type>().value_as_string(row);
            assert_eq!((batch.num_columns(), batch.schema().field(4).name().as_str()), (5, "_delivery"));
            let line = |row| [text("supplier", row), text("sku", row), text("name", row), price(row)].join("|");
            rows.extend((0..batch.num_rows()).map(line));
        }
    }
    rows.sort();
    rows
}

/// The rows of a job's workbook, from the column `Status` on.
fn report(project: &Project, job: &str) -> Vec<(String, String)> {
    project.ingestd(&["rejects", job, "--out", "report.xlsx"]).exits(0);
    let mut book: calamine::Xlsx<_> = calamine::open_workbook(project.path("report.xlsx")).unwrap();
    assert!(book.worksheet_formula("Rejects").unwrap().is_empty());
    let sheet = book.worksheet_range("Rejects").unwrap();
    let rows = Vec::from_iter(sheet.rows().map(|row| Vec::from_iter(row.iter().map(ToString::to_string))));
    assert!(!format!("{rows:?}").contains(project.path("").to_str().unwrap()));
    let status = rows[0].iter().position(|heading| heading == "Status").unwrap();
    rows[1..].iter().map(|row| (row[status].split(':').next().unwrap().into(), row[status + 1..].join("|"))).collect()
}

#[test]
#[ignore = "needs the test servers"]
fn twelve_suppliers_load_into_postgres_and_delta_and_each_gets_its_report() {
    let (project, sql, suppliers) = (Project::with_job(""), Sql::on(Server::Postgres), suppliers());
    fs::remove_file(project.path("job.toml")).unwrap();
    project.write("_pricelist.toml", format!("{TEMPLATE}\n[[sink]]\n{}", sql.sink.toml()));
    project.write("products.csv", "code\n007\n008\n009\n");
    let mut expected = Vec::new();
    for Supplier { name, keys, file, content, product, .. } in &suppliers {
        let job = format!("extends = '_pricelist.toml'\nparams.supplier = '{name}'\n{keys}\n");
        project.write(&format!("{name}.toml"), job).deliver(&format!("{name}/{file}"), content);
        expected.extend([format!("{name}|007|{product}|1234.50"), format!("{name}|008|b|0.99")]);
    }
    let has = |expected: &[String], events| {
        assert_eq!(sql.rows("SELECT supplier, sku, name, price FROM orders ORDER BY 1, 2"), expected);
        assert_eq!(rows_in_delta(&project), expected);
        assert_eq!(fs::read_to_string(project.path("events")).unwrap().lines().count(), events);
    };
    for _ in 0..2 {
        project.ingestd(&["run", "."]).exits(0);
        has(&expected, 24);
    }
    for supplier in &suppliers {
        for job in [format!("{}.toml", supplier.name), format!("{}.toml@postgres", supplier.name)] {
            assert_eq!(report(&project, &job), [("rejected".into(), supplier.report.into())], "{job}");
        }
    }

    // The next day one supplier corrects its list, and another's has lost its prices.
    project.deliver("acme/list.csv", "sku,name,price\n007,Bolt,1234.5\n008,b,1.99\n");
    project.deliver("costa/tarif2.csv", "SKU;Name\n009;c\n").ingestd(&["run", "."]).exits(1);
    expected[1] = "acme|008|b|1.99".into();
    has(&expected, 26);
    assert_eq!(report(&project, "acme.toml"), [("replaced".into(), suppliers[0].report.into())]);
    assert_eq!(report(&project, "costa.toml")[0].0, "held");
}
