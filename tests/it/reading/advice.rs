//! The setting that a held file's message suggests makes that file load.

use std::fs;

use super::cases::{deliver_all, folders};
use super::job;
use crate::project::Project;

/// Applies suggestions until nothing is held, and gives their number. A file may need several.
fn follow_advice(deliver: impl Fn(&Project), case: &str) -> usize {
    let mut read = toml::Table::new();
    loop {
        let project = job(&read.to_string());
        deliver(&project);
        let run = project.run();
        let setting = &run.json()["held"][0]["setting"];
        let Some((key, value)) = setting["key"].as_str().zip(setting.get("value")) else {
            assert!(
                read.is_empty() || run.code == Some(0) && !project.rows().is_empty(),
                "{case} with {read}: {}",
                run.stderr
            );
            return read.len();
        };
        let earlier = read.insert(key.into(), toml::Value::try_from(value).unwrap());
        assert_eq!(earlier, None, "{case}: {}", run.stderr);
    }
}

#[test]
fn every_suggestion_for_a_case_makes_it_load() {
    let mut advised = 0;
    for case in folders("cases").into_iter().chain(folders("init-cases")) {
        assert!(fs::exists(case.join("in")).unwrap());
        advised +=
            usize::from(follow_advice(|project| deliver_all(project, &case.join("in")), &case.to_string_lossy()) > 0);
    }
    assert!(advised >= 15, "{advised}");
}

#[test]
fn each_kind_of_doubt_has_a_suggestion_that_works() {
    for file in [
        "id::name\n1::a\n2::b\n",
        "id||name||n\n1||||2\n",
        "id|~|name\n1|~|a\n",
        "id^name\n1^a\n",
        "id,name\n1,\"say \\\"hi\\\" now\"\n",
        "a\tb\n1\t\"x\" y\n",
        "H,20260301,2\nsku,day,qty\nA1,20260301,4\nB2,20260302,5\n",
        "Site,Now,Plan\n,in,in\nname,kg,kg\nNorth,4,5\nSouth,6,7\n",
        "name,city,n\nAnn,Oslo,1\nBob,Rome,2\nCy,Bern,3\n\nPRIVATE\n",
        "a,n\nx,1\ny,2\n\nsite,staff,area\nNorth,12,800\n",
    ] {
        assert!(follow_advice(|project| _ = project.deliver("a.csv", file), file) > 0, "{file}");
    }
}
