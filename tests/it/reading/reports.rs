//! Seeded random tables, wrapped as reports are, give the table back or are held.

use fastrand::Rng;
use ingestd::decode::{Footer, ReadOptions};
use serde_json::{Value, json};

use super::excel::workbook;
use super::library::{Table, read};

type Row = Vec<String>;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Code,
    Word,
    Phrase,
    Date,
    Id,
    Count,
    Amount,
}

impl Kind {
    fn value(self, row: usize, random: &mut Rng) -> String {
        let mut word =
            || *random.choice(&["North", "South", "Bolt", "Nut", "Lamp", "Oslo", "Rome", "Trailer", "Summer"]).unwrap();
        match self {
            Self::Word => word().into(),
            Self::Phrase => format!("{} {}", word(), word().to_lowercase()),
            Self::Code => format!("{}{}", random.uppercase(), random.u32(..500)),
            Self::Date => format!("2026-03-{:02}", random.u8(1..29)),
            Self::Id => (1001 + row).to_string(),
            Self::Count => random.u32(1..90).to_string(),
            Self::Amount => {
                format!("{}{}.{:02}", if random.u8(..9) == 0 { "-" } else { "" }, random.u32(1..900), random.u8(..100))
            }
        }
    }
}

struct Report {
    kinds: Vec<Kind>,
    /// The header and the records.
    table: Vec<Row>,
    wrapped: Vec<Row>,
}

impl Report {
    fn new(random: &mut Rng, most_rows: usize) -> Self {
        use Kind::{Amount, Code, Count, Date, Id, Phrase, Word};
        let mut kinds = vec![random.choice([Code, Word, Date, Id]).unwrap()];
        kinds.extend((0..random.usize(..4)).map(|_| random.choice([Code, Word, Phrase, Date, Count, Amount]).unwrap()));
        kinds.push(random.choice([Count, Amount]).unwrap());
        let header: Row = ["key", "item", "place", "when", "size", "value"][..kinds.len()]
            .iter()
            .map(|name| name.to_string())
            .collect();
        let (wrapped, optional) = (titles(random), random.usize(1..12));
        let mut report = Self { kinds, table: vec![header.clone()], wrapped };
        report.wrapped.push(header.clone());
        if random.u8(..6) == 0 {
            report.wrapped.push(header.iter().map(|_| "-----".into()).collect());
        }
        let (groups, label) =
            (random.usize(1..4), random.choice(["Subtotal", "North Total", "Total:", "Zwischensumme"]).unwrap());
        for _ in 0..groups {
            let start = report.table.len();
            for row in start..start + random.usize(2..most_rows) {
                let is_blank =
                    |column, random: &mut Rng| column == optional && column + 1 < report.kinds.len() && random.bool();
                let value = |(column, kind): (usize, &Kind)| {
                    if is_blank(column, random) { String::new() } else { kind.value(row, random) }
                };
                let record: Row = report.kinds.iter().enumerate().map(value).collect();
                report.wrapped.push(record.clone());
                report.table.push(record);
            }
            if groups > 1 {
                report.wrapped.push(report.total(label, start));
                report.wrapped.extend(random.bool().then(Vec::new));
            }
        }
        if random.bool() {
            report.wrapped.push(report.total(random.choice(["Total", "Grand total", "TOTAL", "合计"]).unwrap(), 1));
        }
        report.wrapped.extend(notes(random, report.table.len() - 1));
        report
    }

    fn total(&self, label: &str, start: usize) -> Row {
        let sum =
            |column: usize| self.table[start..].iter().filter_map(|row| row[column].parse::<f64>().ok()).sum::<f64>();
        let cell = |(column, kind): (usize, &Kind)| match kind {
            _ if column == 0 => label.into(),
            Kind::Count => sum(column).abs().to_string(),
            Kind::Amount => format!("{:.2}", sum(column)),
            _ => String::new(),
        };
        self.kinds.iter().enumerate().map(cell).collect()
    }
}

fn row(cells: &[&str]) -> Row {
    cells.iter().map(|cell| cell.to_string()).collect()
}

fn titles(random: &mut Rng) -> Vec<Row> {
    let all: [&[&str]; 7] = [
        &["Sales report"],
        &["Exported:", "2026-03-01"],
        &["Account", "12345"],
        &["# made by the shop"],
        &["All amounts are in euros."],
        &["March 2026"],
        &[],
    ];
    let mut titles: Vec<_> = all.iter().filter(|_| random.u8(..4) == 0).map(|cells| row(cells)).collect();
    titles.extend(random.bool().then(Vec::new));
    titles
}

fn notes(random: &mut Rng, records: usize) -> Vec<Row> {
    let count = format!("({records} rows affected)");
    let all: [&[&str]; 6] = [
        &[],
        &["This report is for your own use and may not be passed on."],
        &["Source: the shop"],
        &["Printed:", "2026-03-01"],
        &[&count],
        &["*** End of report ***"],
    ];
    all.iter().filter(|_| random.u8(..3) == 0).map(|cells| row(cells)).collect()
}

fn save(rows: &[Row], style: u64, width: usize) -> (&'static str, Vec<u8>) {
    let padded = |row: &Row| {
        row.iter().cloned().chain(std::iter::repeat(String::new())).take(width.max(row.len())).collect::<Row>()
    };
    let cell = |text: &String| {
        text.parse::<f64>()
            .map_or_else(|_| if text.is_empty() { Value::Null } else { json!(text) }, |number| json!(number))
    };
    match style {
        0 => ("a.csv", rows.iter().map(|row| row.join(",") + "\n").collect::<String>().into()),
        1 => ("a.csv", rows.iter().map(|row| padded(row).join("\t") + "\r\n").collect::<String>().into()),
        _ => (
            "a.xlsx",
            workbook(&json!([Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().map(cell))))]), |_| ()),
        ),
    }
}

/// Gives how many of the reports loaded with `skip_footer = "totals"`.
fn check(seeds: std::ops::Range<u64>, most_rows: usize, styles: u64) -> usize {
    let mut loaded = 0;
    for seed in seeds {
        let random = &mut Rng::with_seed(seed);
        let report = Report::new(random, most_rows);
        let read_rows = |rows: &[Row], footer, chunk_bytes| {
            let (name, file) = save(rows, seed % styles, report.kinds.len());
            read(name, &[file], &ReadOptions { footer, chunk_bytes, ..ReadOptions::default() })
        };
        let shown = || Vec::from_iter(report.wrapped.iter().take(60).map(|row| row.join(","))).join("\n");
        let truth = read_rows(&report.table, Footer::Detect, None)
            .unwrap_or_else(|why| panic!("seed {seed}: {why}\n{}", shown()));
        assert_eq!(truth.lines.len() + 1, report.table.len(), "seed {seed}\n{}", shown());
        for footer in [Footer::Detect, Footer::Totals] {
            if let Ok(Table { columns, lines, .. }) =
                read_rows(&report.wrapped, footer, Some(random.usize(200..20_000)))
            {
                let other = lines.iter().zip(&truth.lines).find(|(own, truth)| own != truth);
                assert!(
                    columns == truth.columns && lines == truth.lines,
                    "seed {seed}: {other:?} of {}\n{}",
                    lines.len(),
                    shown()
                );
                loaded += usize::from(footer == Footer::Totals);
            }
        }
    }
    loaded
}

fn times() -> u64 {
    std::env::var("INGESTD_TEST_REPORTS").map_or(1, |times| times.parse().unwrap())
}

#[test]
fn small_reports_give_their_table_or_are_held() {
    let seeds = 300 * times();
    let loaded = check(0..seeds, 9, 3) as u64;
    assert!(100 * loaded >= 90 * seeds, "{loaded} of {seeds} loaded");
}

#[test]
fn reports_of_many_pieces_give_their_table_or_are_held() {
    let seeds = 6 * times();
    let loaded = check(0..seeds, 2500, 2) as u64;
    assert!(100 * loaded >= 66 * seeds, "{loaded} of {seeds} loaded");
}
