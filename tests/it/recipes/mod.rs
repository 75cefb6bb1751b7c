mod cases;
mod expressions;
mod grammar;
mod guards;
mod hiding;
mod loading;
mod lookup;
mod scripts;
mod types;
mod wrangle;

use serde_json::Value;

use crate::project::Project;

fn project(more: &str, recipe: &str) -> Project {
    Project::new(&format!("{more}\n[transform]\nrecipe = '''\n{recipe}\n'''\n"))
}

fn column(project: &Project, name: &str) -> Value {
    project.rows().iter().map(|row| row[name].clone()).collect()
}
