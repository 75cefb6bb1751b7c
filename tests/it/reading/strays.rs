//! Rows that do not belong to a table, and the records that look like them.

use ingestd::decode::{Footer, MaxBadRows, ReadOptions};
use serde_json::json;

use super::Expect::{Held, Rows, Warns};
use super::excel::workbook;
use super::library::read;
use super::{check, check_csv, check_next, job};

const TABLE: &str = "sku,name,qty\nA1,Bolt,4\nB2,Nut,5\n";
const RECORDS: &str = r#"{"sku":"A1","name":"Bolt","qty":4} {"sku":"B2","name":"Nut","qty":5}"#;

#[test]
fn closing_rows_are_bad_rows_until_the_job_drops_them() {
    for footer in [
        "TRAILER,2",
        "TRL,20260301,000002",
        "EOF",
        "Confidential,,",
        "\nThis report is private, and so are its figures, all of them, always.",
        "Prices are given without tax.",
        "* estimated,,",
        "Total,,9\nAverage,,4.5",
        "Printed:,2026-03-01,",
        ",,-----\n,,9",
        "sku,name,qty",
    ] {
        let file = format!("{TABLE}{footer}\n");
        check_csv(&[
            (&file, "", Held("skip_footer = \"totals\"")),
            (&file, "skip_footer = 'totals'", Warns(RECORDS, "dropped")),
        ]);
    }
}

#[test]
fn records_that_look_like_them_load() {
    for (records, count) in [
        ("C3,,", 3),
        ("C3", 3),
        ("C3,Pin\nD4,Cap", 4),
        ("\nC3,,7", 3),
        ("C3,,9", 3),
        ("C3,Total Care,7", 3),
        ("C3,Total,7\nD4,Cap,1", 4),
        ("C3,Trailer,2", 3),
        ("C3,2", 3),
        ("C3,-,-", 3),
        ("\nC3,Pin,none\nD4,Cap,1", 4),
        ("C3,Note: handle with care,", 3),
    ] {
        let table = read("a.csv", &[format!("{TABLE}{records}\n")], &Default::default()).unwrap();
        assert_eq!((table.lines.len(), table.rejects), (count, Vec::new()), "{records}");
    }
    let ledger = "day,payee,kind,amount\n2026-03-01,Shop,card,12.34\n2026-03-02,Bar,card,5.10\n2026-03-03,Total,,60.00\n2026-03-04,Bar,card,1\n";
    let table = read("a.csv", &[ledger], &Default::default()).unwrap();
    assert_eq!(table.lines.len(), 4);
}

#[test]
fn what_is_no_data_is_dropped_without_a_word() {
    for file in [
        "sku,name,qty\n---,----,---\nA1,Bolt,4\n=====\nB2,Nut,5\n",
        "sku,name,qty\nA1,Bolt,4\n\x1a\u{feff}\"B2\",Nut,5\n\0\0\0\0",
        ",,sku,name,qty\n,,A1,Bolt,4\n,,B2,Nut,5\n",
    ] {
        check("a.csv", file, "", &Rows(RECORDS));
    }
    check_csv(&[
        (",n\n,1\nx,2\n", "", Rows(r#"{"col1":null,"n":1} {"col1":"x","n":2}"#)),
        ("a,n\nx,1\ny,2\0\0\0\0", "", Held("cut off")),
    ]);
}

#[test]
fn a_file_that_is_not_one_table_of_whole_records_is_held_however_many_rows_may_be_bad() {
    for (rest, words) in [
        ("\nsite,staff,area\nNorth,12,800", "line 5: a second table"),
        ("\nSites\nsite,staff\nNorth,12", "second table"),
        ("sku,day,sold\nA1,2026-03-01,3", "line 4: a second table"),
        ("C3,Pin\nlarge,7\nD4,Cap,1", "line 4: this line and the next"),
        ("\"C3,\"\"Pin, large\"\",7\"", "line 4: the whole line is quoted"),
    ] {
        let file = format!("{TABLE}{rest}\n");
        check("a.csv", &file, "max_bad_rows = 9\nskip_footer = 'totals'\nheader = 1", &Held(words));
        check("a.csv", &file, "", &Held(""));
    }
    check("a.csv", "\"Last, First\"\n\"Lee, Ann\"\n", "", &Rows(r#"{"Last, First":"Lee, Ann"}"#));
}

#[test]
fn a_field_more_than_the_header_is_a_row_name_only_where_nothing_else_explains_it() {
    check_csv(&[
        ("s1\ts2\ng1\t1\t2\ng2\t3\t4\n", "", Rows(r#"{"col1":"g1","s1":1,"s2":2} {"col1":"g2","s1":3,"s2":4}"#)),
        ("sku,price\nA,1,5\nB,2,5\n", "", Held("3 fields")),
        ("id,name\n1,Lee, Ann\n2,Ray, Bob\n", "", Held("3 fields")),
    ]);
}

#[test]
fn a_total_is_found_by_its_label_outside_the_range() {
    let sheet = workbook(&json!([[["site", "in", "out"], ["North", 4, 1], ["South", 5, 1], ["Total", 9, 2]]]), |_| ());
    check("a.xlsx", &sheet, "range = 'B:C'", &Held("row 4: this row is a total"));
    check("a.xlsx", &sheet, "range = 'B:C'\nskip_footer = 'totals'", &Rows(r#"{"in":4,"out":1} {"in":5,"out":1}"#));
}

#[test]
fn a_sheet_may_have_its_amounts_as_text() {
    let sheet = workbook(&json!([[["k", "amount", "code", "section"], ["x", "1,234.50", "123", "1.2"]]]), |_| ());
    check("a.xlsx", sheet, "", &Rows(r#"{"k":"x","amount":1234.5,"code":"123","section":"1.2"}"#));
}

/// Gives the number of records and of bad rows, or the reason for a hold.
fn sift(file: &str, footer: Footer, chunk_bytes: Option<usize>) -> Result<[usize; 2], String> {
    let max_bad_rows = MaxBadRows::Count(u64::MAX);
    let table = read("a.csv", &[file], &ReadOptions { footer, chunk_bytes, max_bad_rows, ..ReadOptions::default() })?;
    Ok([table.lines.len(), table.rejects.len()])
}

/// Each file has so many records, rows to drop and doubtful rows. Its lines are parted by ` / `.
#[track_caller]
fn check_verdicts(cases: &[(&str, [usize; 3])]) {
    let is_wrong = |(file, [records, strays, doubtful]): &(&str, [usize; 3])| {
        let lines = file.replace(" / ", "\n") + "\n";
        let found = [Footer::Detect, Footer::Totals].map(|footer| sift(&lines, footer, None));
        (found != [Ok([*records, strays + doubtful]), Ok([*records, *doubtful])]).then(|| format!("{file}: {found:?}"))
    };
    let wrong: Vec<_> = cases.iter().filter_map(is_wrong).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_record_with_only_its_name_or_its_comment_is_no_note() {
    let film = "Dr. Strangelove or: How I Learned to Stop Worrying and Love the Bomb,,";
    let firm = "International Business Machines of North America Ltd.,,";
    for lone in [film, firm, "(500) Days of Summer,,", "*NSYNC,,", "Source Code,,", "L.A. Confidential,,"] {
        let rows = ["Up,2009,8.2", "Heat,1995,8.3", "Alien,1979,8.5"];
        for place in 0..=rows.len() {
            let file = [&["title,year,score"], &rows[..place], &[lone], &rows[place..]].concat().join(" / ");
            check_verdicts(&[(&file, [4, 0, 0])]);
        }
        check_verdicts(&[(&format!("title,year,score / {lone}"), [1, 0, 0])]);
    }
    check_verdicts(&[
        ("id,n,remark / 1,4,ok / ,,Please call the customer back tomorrow. / 3,5,late / 4,6,ok", [4, 0, 0]),
        ("id,n,remark / 1,4,ok / 3,5,late / 4,6,ok / ,,Please call the customer back tomorrow.", [4, 0, 0]),
        ("zip,n,m / 10115,1,2 / 80331,3,4 / SW1A 1AA,,", [3, 0, 0]),
        ("sku,n,m / A1,1,2 / MISC,, / B2,3,4", [2, 0, 1]),
        ("city,n,m / Oslo,1,2 / Rome,3,4 / Source: Office for National Statistics,,", [2, 1, 0]),
        ("city,n,m / Oslo,1,2 / Rome,3,4 / Taken from the warehouse on the third of March,,", [2, 0, 1]),
        ("id,n,remark / 1,4,ok / 2,5,Called twice. / Please call back after the holidays. / 3,6,fine", [3, 0, 1]),
        ("firm,city,site / Aral,Ulm,a.de / Esso,Bonn,e.de / Total,,", [3, 0, 0]),
        ("name,city / Ann,Ulm / Bob,Bonn /  / Contacts, / Copyright 2026 The Shop,", [2, 2, 0]),
        ("city,n,m / Oslo,1,2 / Rome,3,5 / Total,4,7 / Notes,, / Figures are not final.,,", [2, 3, 0]),
        ("city,day,n,m,k / Oslo,2026-01-01,1,2,3 / Rome,2026-01-02,3,5,7 / Printed:,2026-03-01,,,", [2, 1, 0]),
        ("city,n,m / Oslo,1,2 / Rome,3,4 /  / Source:,the shop, / Updated:,2026-03-01,", [2, 2, 0]),
        ("name / Ann / Bob / Cy / (3 rows)", [3, 1, 0]),
        ("sku,n,m / A1,1,2 / A2,3,4 /  / A3,pending,unknown / A4,5,6", [4, 0, 0]),
        ("sku,n,m / A1,pending,pending / A2,3,4 / A3,5,6", [3, 0, 0]),
    ]);
}

#[test]
fn a_row_that_adds_up_by_chance_is_no_total() {
    check_verdicts(&[
        ("shop,city,paid / Aldi,Ulm,250.00 / Total Wine & More,,250.00 / Lidl,Bonn,3.10 / Spar,Wien,9.00", [4, 0, 0]),
        ("shop,city,paid / Aldi,Ulm,250.00 / Total Wine,,250.00 / Lidl,Bonn,3.10 / Total,,503.10", [3, 1, 0]),
        ("school,city,n / Ost,Ulm,10.25 / West,Ulm,20.25 / Gesamtschule Nord,,30.50 / Mitte,Bonn,7.00", [4, 0, 0]),
        ("hotel,city,rooms / Adler,Ulm,200 / Post,Bonn,209 / Grand Hotel,,409", [2, 0, 1]),
        ("firm,n / Shell,4 / Esso,5 / Total Energies,9 / Aral,2", [4, 0, 0]),
        ("firm,n / Shell,4 / Esso,2 / Total,7", [3, 0, 0]),
        (
            "id,firm,n,paid / 1,Aldi,1,12.50 / 2,Uber,2,25.00 / 3,Total Wine,3,37.50 / 4,Aldi,1,12.50 / 5,Total Wine,1,12.50",
            [5, 0, 0],
        ),
        ("site,kind,n / North,a,5 / ,,5 / South,b,2 / West,a,1 / ,,13", [4, 1, 0]),
    ]);
}

#[test]
fn totals_are_found_whatever_they_are_called() {
    check_verdicts(&[
        ("item,margin / Bolt,10.5 / Nut,14.25 / Pin,9.1 / Grand Total,11.87", [3, 1, 0]),
        ("site,item,n / N,Bolt,1 / N,Nut,2 / ,,3 / S,Bolt,3 / S,Nut,4 / ,,7 / ,,10", [4, 3, 0]),
        ("site,item,n / N,Bolt,11 / N,Nut,22 / *,,33 / S,Bolt,30 / S,Nut,41 / *,,71 / **,,104", [4, 3, 0]),
        (
            "site,item,n / N,Bolt,7.25 / Yhteensä N,,7.25 / S,Bolt,3.50 / S,Nut,4.25 / Yhteensä S,,7.75 / \
             W,Nut,1.10 / W,Pin,2.15 / Yhteensä W,,3.25",
            [5, 3, 0],
        ),
        ("sku,unit,n / A1,EUR,10 / B2,USD,7 / C3,EUR,5 / Total,EUR,15 / Total,USD,7", [3, 2, 0]),
        ("name,task,time / Ann,pack,08:15 / Bob,ship,16:30 / Total,,24:45", [2, 1, 0]),
        (
            "site,rep,n / East,Ann,40 / East,Bob,51 / East Count,,2 / West,Cy,17 / West Count,,1 / Grand Count,,3",
            [3, 3, 0],
        ),
        ("site,rep,n / East,Ann,40 / East,Bob,50 / East Average,,45 / West,Cy,17 / West Average,,17", [3, 2, 0]),
        (
            "site,item,n / N Total,,16.50 / N,Bolt,7.25 / N,Nut,9.25 / S Total,,4.10 / S,Pin,4.10 / W Total,,5 / W,Pin,2 / W,Cap,3",
            [5, 3, 0],
        ),
        (
            "day,ad,seen,paid / 2026-03-01,,9300,157.45 / 2026-03-01,Spring,5000,100.10 / 2026-03-01,Brand,4300,57.35",
            [2, 1, 0],
        ),
        (
            "x,key,day,paid,unit / ,4711,2026-03-13,120.50,EUR / ,4711,2026-03-14,30.25,EUR / *,4711,,150.75,EUR / \
             ,4712,2026-03-15,45.10,EUR / ,4712,2026-03-16,10.00,EUR / *,4712,,55.10,EUR / **,,,205.85,EUR",
            [4, 3, 0],
        ),
        ("page,views,users / /a,120,90 / /b,30,25 / /c,15,12 / ,241,181", [3, 0, 1]),
        (
            "ad,n,paid / Spring,134,48.10 / Brand,33,12.35 / Total: Campaigns,167,60.45 / Total: Account,170,66.00",
            [2, 2, 0],
        ),
        ("item,n,paid / Bolt,1,100.00 / Nut,2,13.00 / Subtotal,,113.00 / VAT 20%,,22.60 / Total,,135.60", [2, 3, 0]),
        (
            "item,text,n,price,paid / A,Bolt,1,50,50 / B,Nut,2,25,50 / C,Pin,1,13,13 / ,,,Subtotal,113 / ,,,VAT 20%,22.60 / ,,,Total,135.60",
            [3, 3, 0],
        ),
        ("site,a,b / North,4,5 / South,5,7 / All,9,12", [2, 1, 0]),
        ("sku,n,name,paid / A1,1,Bolt,10.00 / B2,2,Nut,20.00 / C3,4,Pin,25.00 / T,3,,55.00", [3, 1, 0]),
        ("site,item,n / ,,55.25 / N,Bolt,20.25 / S,Nut,30.00 / W,Pin,5.00", [3, 1, 0]),
    ]);
}

#[test]
fn subtotals_without_a_label_are_found_in_every_piece() {
    for seed in 0..30 {
        let (mut random, mut file, mut records) = (fastrand::Rng::with_seed(seed), "site,item,paid\n".to_owned(), 0);
        let (longest, mut all) = ([3, 12, 150][seed as usize % 3], 0);
        while records < 4000 {
            let cents: Vec<_> = (0..random.usize(1..=longest)).map(|_| random.u64(100..90_000)).collect();
            let amount = |cents: u64| format!("{}.{:02}", cents / 100, cents % 100);
            file.extend(cents.iter().map(|cents| format!("North,Bolt,{}\n", amount(*cents))));
            file += &format!(",,{}\n", amount(cents.iter().sum()));
            (records, all) = (records + cents.len(), all + cents.iter().sum::<u64>());
        }
        file += &format!(",,{}.{:02}\n", all / 100, all % 100);
        assert_eq!(sift(&file, Footer::Totals, Some(20_000)), Ok([records, 0]), "seed {seed}");
    }
}

#[test]
fn sparse_records_are_not_taken_for_subtotals() {
    let mut held = 0;
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (count, most) = ([12, 60, 3000][seed as usize % 3], [9, 99, 9999][seed as usize / 3 % 3]);
        let (mut file, rarity) = ("site,item,n\nNorth,Bolt,1\nSouth,Nut,2\n".to_owned(), random.u32(4..400));
        for _ in 2..count {
            let start = match random.u32(..rarity) {
                0 => ",",
                1 => "West,",
                2 => "Total Energies,Oil",
                _ => "East,Pin",
            };
            file += &format!("{start},{}\n", random.i32(if seed % 2 == 0 { 1 } else { -most }..=most));
        }
        held += usize::from(sift(&file, Footer::Detect, Some(8000)) != Ok([count, 0]));
    }
    assert!(held <= 3, "{held}");
}

#[test]
fn a_title_that_could_be_the_header_holds_the_file() {
    check_csv(&[
        ("Staff list,as of January,\nname,city,team\nAnn,Oslo,Red\nBob,Rome,Blue\n", "", Held("header = 2")),
        ("Blocked addresses\n\nemail\na@example.com\nb@example.com\n", "", Held("header = 3")),
        ("Year,(All)\n\nRow Labels,Sum of n\nNorth,4\nSouth,5\n", "", Held("header = 3")),
        ("name\n\nAnn\nBob\nCy\n", "", Rows(r#"{"name":"Ann"} {"name":"Bob"} {"name":"Cy"}"#)),
    ]);
}

#[test]
fn the_names_of_earlier_files_show_the_header_below_a_new_title() {
    let project = job("");
    check_next(&project, "a.csv", "name,city\nAnn,Oslo\n", &Rows(r#"{"name":"Ann","city":"Oslo"}"#));
    check_next(&project, "b.csv", "Staff,January\nname,city\nBob,Rome\n", &Rows(r#"{"name":"Bob","city":"Rome"}"#));
}

#[test]
fn a_sheet_keeps_the_columns_that_have_values_and_no_name() {
    let sheet = workbook(&json!([[["name", "n"], ["Ann", 1, "Oslo"], ["Bob", 2, "Rome"]]]), |_| ());
    check("a.xlsx", sheet, "", &Rows(r#"{"name":"Ann","n":1,"col3":"Oslo"} {"name":"Bob","n":2,"col3":"Rome"}"#));
}

#[test]
fn many_records_of_a_firm_called_total_are_no_series_of_subtotals() {
    for seed in 0..12 {
        let (mut random, mut file) = (fastrand::Rng::with_seed(seed), "firm,n,paid\n".to_owned());
        for _ in 0..5000 {
            let firms = ["Aldi", "Uber", "Lidl", "Spar", "Total", "Total Wine", "Summa AB"];
            let (firm, count) = (firms[random.usize(..5 + seed as usize % 3)], random.u32(1..4));
            file += &format!("{firm},{count},{:.2}\n", f64::from(count) * 12.5);
        }
        assert_eq!(sift(&(file + "Aldi,1,12.50\n"), Footer::Totals, Some(20_000)), Ok([5001, 0]), "seed {seed}");
    }
}
