//! The grammar under fuzzing, and the page that the definitions feed.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use fastrand::Rng;
use ingestd::decode::Rows;
use ingestd::recipe::{Layout, Library, Plan, REFUSED, Recipe, Run};
use ingestd::schema::{Column, Schema, Type};

use crate::project::json_lines;
use crate::reading::fuzz::{fuzz, pick};

const CELLS: [&str; 10] = [
    "",
    " a-b ",
    "é中😀",
    "-7",
    "2.50",
    "2026-02-30",
    "{\"k\":[1,{\"n\":null}]}",
    "[1,\"x\"]",
    "<a b='1'/>",
    "x,\"y\",z",
];

/// The rows as JSON, with the input cut into batches of `size` rows.
fn run(recipe: &Arc<Recipe>, batch: &RecordBatch, size: usize) -> (Vec<String>, [u64; 3]) {
    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    let kind = |name: &String| if name == "n" { Type::Int } else { Type::Text };
    let input = Schema { columns: names.map(|name| Column::new(name, kind(name))).collect() };
    let mut layout = Layout::default();
    for _ in 0..50 {
        let plan = Arc::new(Plan::new(input.clone(), layout, jiff::Timestamp::UNIX_EPOCH));
        let (mut run, mut rows) =
            (Run::new(recipe.clone(), plan.clone(), ingestd::recipe::Room::new(&std::env::temp_dir())), Vec::new());
        let out = &mut |Rows { batch, .. }| {
            for row in 0..batch.num_rows() {
                let mut text = Vec::new();
                ingestd::values::render::row(&batch)(row, &mut text);
                rows.push(serde_json::from_slice::<serde_json::Value>(&text).map_or(String::new(), |mut row| {
                    row.sort_all_objects();
                    row.to_string()
                }));
            }
        };
        for start in (0..batch.num_rows()).step_by(size) {
            let batch = batch.slice(start, size.min(batch.num_rows() - start));
            run.push(Rows { batch, rejects: Vec::new(), origins: None }, out);
        }
        let tally = run.finish(out);
        layout = tally.seen;
        if !tally.disproved && plan.runs_like(&Plan::new(input.clone(), layout.clone(), jiff::Timestamp::UNIX_EPOCH)) {
            let reason = tally.hold.map(|reject| reject.reason.to_string());
            assert!(
                reason.as_ref().is_none_or(|why| !why.contains("fault of ingestd") && !why.contains("does not fit")),
                "{reason:?}"
            );
            return if reason.is_some() {
                Default::default()
            } else {
                (rows, [tally.bad_rows, tally.sent_to_error, tally.filtered])
            };
        }
    }
    panic!("the layout does not settle")
}

fn compiles_and_runs(text: &[u8], random: &mut Rng) {
    let text = String::from_utf8_lossy(text);
    let recipe = match Recipe::compile(&text, &Library::default()) {
        Ok(recipe) => Arc::new(recipe),
        Err(problems) => {
            let lines = 1..=text.split('\n').count();
            return assert!(
                problems.iter().all(|problem| lines.contains(&problem.line) && !problem.message.is_empty())
            );
        }
    };
    let mut texts = |_| -> ArrayRef {
        Arc::new((0..6).map(|_| (random.u8(..8) > 0).then(|| pick(&CELLS, random))).collect::<StringArray>())
    };
    let mut columns = Vec::from(["a", "b", "c", "d", "j", "body"].map(|name| (name, texts(name))));
    columns.push(("n", Arc::new(Int64Array::from(vec![Some(0), Some(i64::MIN), None, Some(7), Some(7), Some(-1)]))));
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let (whole, in_pieces) = (run(&recipe, &batch, 6), run(&recipe, &batch, random.usize(1..4)));
    if !["uuid", "random"].iter().any(|word| text.contains(word)) {
        assert_eq!(whole, in_pieces, "the result depends on where a batch ends");
    }
}

#[test]
fn fuzz_recipes() {
    let cases = json_lines(include_str!("../../recipe-cases/language.jsonl"));
    let mut lines: Vec<_> = cases.iter().flat_map(|case| case["recipe"].as_str().unwrap().lines()).collect();
    lines.extend([
        "deduplicate :a",
        "group-by :a sum(:n) as :b count()",
        "drop-nulls",
        "/* a */ trim :a; trim :b // c",
    ]);
    let mut random = Rng::with_seed(1);
    let recipe = |_| {
        (0..random.usize(1..4)).map(|_| format!("{}\n", pick(&lines, &mut random))).collect::<String>().into_bytes()
    };
    let seeds: Vec<_> = (0..600).map(recipe).collect();
    seeds.iter().for_each(|seed| compiles_and_runs(seed, &mut random));
    fuzz("recipes", seeds, compiles_and_runs);
}

#[test]
fn every_example_is_a_statement_of_its_directive() {
    let folder = tempfile::tempdir().unwrap();
    let library = Library { folder: folder.path().into(), ..Library::default() };
    for definition in library.definitions() {
        assert!(
            definition.example.starts_with(&definition.name) && definition.help.ends_with('.'),
            "{}",
            definition.name
        );
        if let (true, [_, table, key]) =
            (definition.name == "lookup", &definition.example.split(' ').skip(1).collect::<Vec<_>>()[..])
        {
            std::fs::write(folder.path().join(table.trim_matches('\'')), format!("{},name\n1,x\n", &key[1..])).unwrap();
        }
        let recipe = Recipe::compile(&definition.example, &library);
        assert_eq!(recipe.map(|recipe| recipe.statements().len()), Ok(1), "{}", definition.example);
    }
}

#[test]
fn the_reference_page_is_that_of_the_definitions() {
    let in_table = |text: &str| text.replace('|', "\\|");
    let mut page =
        "# Directives\n\n<!-- Written from the definitions by `INGESTD_UPDATE_DOCS=1 cargo test reference`. -->\n\n\
        [Recipes](recipes.md) has the syntax and the rules. `[ ]` marks an argument that may be left out.\n"
            .to_owned();
    let (library, mut family) = (Library::default(), "");
    for own in library.definitions() {
        if std::mem::replace(&mut family, own.family) != own.family {
            page += &format!("\n## {family}\n\n| Directive | Does | Example |\n|---|---|---|\n");
        }
        page += &format!("| `{}` | {} | `{}` |\n", in_table(&own.usage()), in_table(&own.help), in_table(&own.example));
    }
    page += "\n## Refused\n\n| Directive | Because |\n|---|---|\n";
    page.extend(REFUSED.iter().map(|(name, why)| format!("| `{name}` | {why} |\n")));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/directives.md");
    if std::env::var_os("INGESTD_UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "docs/directives.md is out of date; its second line says how to write it"
    );
}
