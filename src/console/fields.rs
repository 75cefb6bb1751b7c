//! The columns of a draft's files, and what the draft makes of each.

use serde_json::json;

use super::call::Call;
use super::draft::{Draft, Purpose};
use super::failure::Result;
use super::preview::{column_texts, look_before_recipe};
use crate::explore;
use crate::recipe::column_token;

pub(super) fn fields(call: &Call) -> Result {
    Ok(describe(call, call.body()?).unwrap_or_else(|failure| failure.as_answer(json!({ "fields": [] }))))
}

fn describe(call: &Call, mut draft: Draft) -> Result {
    let (_, look) = look_before_recipe(call, &draft, true)?;
    let options =
        |draft: &Draft| -> Result<_> { Ok(draft.edit(call)?.check(call, Purpose::Sample)?.job.read_options()?) };
    draft.values.remove("transform");
    let declaring = options(&draft);
    draft.values.remove("columns");
    let importing = options(&draft)?;
    // The form is where a wrong entry gets mended.
    let declaring = declaring.unwrap_or_else(|_| importing.clone());

    let is_group = |name: &str| look.files.iter().flat_map(|file| &file.groups).any(|(group, _)| group == name);
    let (groups, own): (Vec<_>, Vec<_>) =
        look.schema.columns.iter().enumerate().partition(|(_, column)| is_group(&column.name));
    let [names, group_names] = [&own, &groups].map(|all| Vec::from_iter(all.iter().map(|(_, column)| &*column.name)));
    let [declared, imported] = [&declaring, &importing].map(|own| explore::fields(own, &names, &group_names));
    let fields = own.iter().chain(&groups).zip(declared.iter().zip(&imported)).map(|((index, column), (field, imported))| {
        let (name, is_group) = (field.takers.first().map_or(&column.name, |own| &own.name), is_group(&column.name));
        let imported = imported.takers.first();
        json!({
            "name": column.name, "type": column.type_name(), "source": field.source,
            "columns": Vec::from_iter(field.takers.iter().map(|own| &own.name)), "token": column_token(name),
            "imported": imported.map(|own| json!({ "type": own.kind.map(|kind| kind.to_string()), "optional": own.optional })),
            "group": is_group,
            "taken": is_group || !field.takers.is_empty() || !declaring.rules.selects(),
            "everywhere": look.files.iter().all(|file| file.survey.get(&column.name).is_some()),
            "advice": column.doubt.map(|doubt| doubt.advice()), "example": column_texts(&look, *index).flatten().next(),
        })
    });
    Ok(json!({ "problems": [], "fields": Vec::from_iter(fields) }))
}
