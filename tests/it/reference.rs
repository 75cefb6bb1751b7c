//! The files that are generated from the declarations of the keys.

use std::fs;
use std::path::Path;

use ingestd::config::{job_schema, option_reference, settings_schema, template_schema};

use crate::project::Project;

#[test]
fn the_committed_schemas_and_options_are_current() {
    for (name, text) in [
        ("config/job.schema.json", format!("{:#}\n", job_schema())),
        ("config/ingestd.schema.json", format!("{:#}\n", settings_schema())),
        ("docs/options.md", option_reference()),
    ] {
        let path = Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join(name);
        if std::env::var_os("INGESTD_UPDATE_DOCS").is_some() {
            fs::write(&path, &text).unwrap();
        }
        let is_current = fs::read_to_string(&path).unwrap() == text;
        assert!(is_current, "{name} is out of date; run this test with INGESTD_UPDATE_DOCS=1");
    }
}

#[test]
fn the_command_prints_the_schemas() {
    for (arguments, schema) in [
        (&["json-schema"][..], job_schema()),
        (&["json-schema", "--settings"], settings_schema()),
        (&["json-schema", "--template"], template_schema()),
    ] {
        let printed = Project::new("").ingestd(arguments).exits(0).stdout;
        assert_eq!(serde_json::from_str::<serde_json::Value>(&printed).unwrap(), schema);
    }
}

#[test]
fn a_template_needs_no_key() {
    let template = template_schema();
    let tables = [&template, &template["properties"]["source"], &template["properties"]["expect"]];
    assert!(tables.iter().all(|table| table["properties"].is_object() && table["required"].is_null()));
    assert!(template["else"].is_null() && job_schema()["else"]["required"].is_array());
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let root = Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).to_owned();
    let link = regex::Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let anchor = |line: &str| {
        let heading = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        Some(
            heading
                .replace(|letter: char| letter.is_ascii_punctuation() && !"_-".contains(letter), "")
                .replace(' ', "-"),
        )
    };
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.chain([root.join("README.md")]).filter(|page| page.extension().unwrap() == "md") {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has =
                |wanted: &str| fs::read_to_string(&target).unwrap().lines().filter_map(anchor).any(|own| own == wanted);
            let leads = target.exists() && found.get(2).is_none_or(|wanted| has(wanted.as_str()));
            assert!(leads, "{} in {}", &found[0], page.display());
        }
    }
}
