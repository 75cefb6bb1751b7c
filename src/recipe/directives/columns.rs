//! Directives that choose, name and copy columns.

use crate::recipe::data::{Frame, Named};
use crate::recipe::definition::Use::{Names, Passes, Writes};
use crate::recipe::definition::{Action, Definition, Kind, Slot};

pub(super) fn definitions() -> Vec<Definition> {
    vec![
        Definition::on_column(
            "drop",
            Slot::columns("column", Names),
            "Removes the columns.",
            "drop :bin,:note",
            |frame, name| drop(frame.remove(name)),
        ),
        Definition::on_columns(
            "keep",
            Slot::columns("column", Names),
            "Removes all other columns. The order stays, and here alone the letter case counts.",
            "keep :sku,:quantity",
            keep,
        ),
        Definition::new(
            "rename",
            [Slot::column("old", Passes), Slot::column("new", Writes)],
            "Renames a column in its place.",
            "rename :'Order Date' :placed",
            |args| {
                let (old, new) = (args.string("old"), args.string("new"));
                Action::each(move |frame| rename(frame, &old, &new))
            },
        ),
        Definition::new(
            "copy",
            [
                Slot::column("source", Passes),
                Slot::column("target", Writes),
                Slot::new("force", Kind::Boolean).optional(),
            ],
            "Adds a copy of a column. With `true` it may overwrite one.",
            "copy :price :list_price",
            |args| {
                let (source, target, force) = (args.string("source"), args.string("target"), args.flag("force"));
                Action::each(move |frame| {
                    if frame.named(&target).is_some() && force != Some(true) {
                        frame.all_bad(&format!("the column {target:?} exists; add `true` to overwrite it"));
                    }
                    let values = frame.require(&source);
                    let original = frame.named(&source).cloned();
                    let copy = frame.put(&target, values);
                    if let Some(original) = original {
                        *copy = Named { name: std::mem::take(&mut copy.name), ..original };
                    }
                })
            },
        ),
        Definition::new(
            "swap",
            [Slot::column("first", Passes), Slot::column("second", Passes)],
            "Exchanges the names of two columns.",
            "swap :from :to",
            |args| {
                let names = [args.string("first"), args.string("second")];
                Action::each(move |frame| swap(frame, &names))
            },
        ),
        Definition::on_columns(
            "set-headers",
            Slot::columns("name", Writes),
            "Renames the columns by position.",
            "set-headers :sku,:quantity",
            |frame, names| frame.rename_all(|index, old| names.get(index).map_or(old, String::as_str).into()),
        ),
        Definition::new(
            "change-column-case",
            [Slot::new("case", Kind::Word(&["lower", "upper"])).optional()],
            "Puts all column names in lower case, or in upper.",
            "change-column-case upper",
            |args| {
                let is_upper = ["upper", "uppercase"].contains(&args.string("case").to_lowercase().as_str());
                let recase = if is_upper { str::to_uppercase } else { str::to_lowercase };
                Action::each(move |frame| frame.rename_all(|_, name| recase(name)))
            },
        ),
        Definition::new(
            "cleanse-column-names",
            [],
            "Puts all column names in lower case, with `_` for each character outside `a-z` and `0-9`.",
            "cleanse-column-names",
            |_| {
                let cleansed =
                    |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
                Action::each(move |frame| frame.rename_all(|_, name| cleansed(name)))
            },
        ),
        Definition::new(
            "fill-null-or-empty",
            [Slot::column("column", Writes), Slot::text("text")],
            "Puts the text in cells that are null or empty, and makes the column if it is missing. A number, date or boolean fills a column of such as one of them.",
            "fill-null-or-empty :region 'unknown'",
            |args| {
                let (name, text) = (args.string("column"), args.string("text"));
                if text.is_empty() {
                    return Err("the text to fill in is empty; give one, as in 'unknown'".into());
                }
                let filler = super::fill::Filler::new(text);
                Action::each(move |frame| filler.fill(frame, &name))
            },
        ),
        Definition::on_column(
            "generate-uuid",
            Slot::column("column", Writes),
            "Puts a random UUID in each row.",
            "generate-uuid :row_id",
            |frame, name| {
                let ids = frame.build(|_| Ok(uuid::Uuid::new_v4().to_string().into()));
                frame.put(name, ids.or_typed(crate::schema::Type::Text));
            },
        ),
    ]
}

fn keep(frame: &mut Frame, names: &[String]) {
    for name in names {
        if let Some(own) = frame.named(name).map(|column| column.name.clone()).filter(|own| !names.contains(own)) {
            frame.warn(format!("it removes the column {own:?}, because `keep` tells that from {name:?}"));
        }
    }
    frame.retain_columns(|name| names.iter().any(|kept| kept == name));
}

fn rename(frame: &mut Frame, old: &str, new: &str) {
    match (frame.position(old), frame.position(new)) {
        (None, _) => {}
        (Some(own), Some(other)) if own != other => frame.all_bad(&format!("the column {new:?} exists; drop it first")),
        (Some(own), _) => frame.rename_all(|index, name| if index == own { new } else { name }.to_owned()),
    }
}

fn swap(frame: &mut Frame, names: &[String; 2]) {
    names.iter().for_each(|name| drop(frame.require(name)));
    let own = |name: &String| frame.named(name).map(|column| column.name.clone());
    if let [Some(first), Some(second)] = names.each_ref().map(own) {
        frame.rename_all(|_, name| match name {
            _ if name == first => second.clone(),
            _ if name == second => first.clone(),
            _ => name.to_owned(),
        });
    }
}
