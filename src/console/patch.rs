//! Puts changed values into a TOML document, and leaves every other key and every comment where it is.

use serde_json::{Map, Value as Json};
use toml_edit::{Array, Decor, DocumentMut, InlineTable, Item, Key, RawString, Table, TableLike, Value};

use crate::config::recipe_value;
use crate::schema::match_key;

type Keys = Map<String, Json>;

/// Touches only what differs between `before` and `wanted`. The document may have keys that neither has.
pub(super) fn patch(document: &mut DocumentMut, before: &Keys, wanted: &Keys) {
    let mut patch = Patch::default();
    let left = patch.table(document.as_table_mut(), &[], before, wanted);
    patch.orphans.push((0, left));
    patch.orphans.sort_by_key(|(position, _)| std::cmp::Reverse(*position));
    for (position, mut comments) in patch.orphans {
        let mut next = isize::MAX;
        each_header(document.as_table_mut(), &mut |table| {
            next = table.position().filter(|own| *own > position).map_or(next, |own| own.min(next));
        });
        each_header(document.as_table_mut(), &mut |table| {
            if table.position() == Some(next) {
                prepend(table.decor_mut(), &mut comments);
            }
        });
        document.set_trailing(comments + text(Some(document.trailing())));
    }
}

#[derive(Default)]
struct Patch {
    /// The comments of removed keys that no key of their table follows, with the position of the header above them.
    orphans: Vec<(isize, String)>,
}

impl Patch {
    /// The comments of a key that goes pass to the next one. Gives those that no key follows.
    fn table(&mut self, table: &mut dyn TableLike, path: &[&str], before: &Keys, wanted: &Keys) -> String {
        let before = &follow_renames(table, path, before, wanted);
        let (mut comments, mut gone) = (String::new(), Vec::new());
        let names = Vec::from_iter(table.iter().map(|(name, _)| name.to_owned()));
        for name in names {
            let Some((mut key, item)) = table.get_key_value_mut(&name) else { continue };
            let (old, new) = (before.get(&name), wanted.get(&name).filter(|new| !new.is_null()));
            let is_in_place = |new: &Json| item.is_value() || new.as_object().is_some_and(|keys| !keys.is_empty());
            if old.is_some() && old != new && !new.is_some_and(|new| path.is_empty() || is_in_place(new)) {
                let own = comments_in(key.leaf_decor(), item);
                match header_position(item) {
                    Some(position) => self.orphans.push((position, own)),
                    None => comments += &own,
                }
                gone.push(name.clone());
                continue;
            }
            let path = [path, &[name.as_str()]].concat();
            // Tables that differ only in their order are equal.
            let changed = new.filter(|_| old != new || path == ["columns"]);
            let left = changed.map(|new| self.item(item, &path, old, new)).unwrap_or_default();
            if let Some(position) = header_position(item) {
                self.orphans.push((position, left));
            } else if let Some(dotted) = item.as_table_mut().filter(|own| own.is_dotted()) {
                prepend_to_first(dotted, &mut comments);
                comments += &left;
            } else if item.is_value() {
                if !left.is_empty() {
                    let above = text(key.leaf_decor().prefix());
                    let (lines, indent) = above.split_at(above.rfind('\n').map_or(0, |end| end + 1));
                    let above = [lines, &left, indent].concat();
                    key.leaf_decor_mut().set_prefix(above);
                }
                prepend(key.leaf_decor_mut(), &mut comments);
            }
        }
        gone.iter().for_each(|name| drop(table.remove(name)));
        for (name, new) in wanted {
            if before.get(name) != Some(new) && !table.contains_key(name) {
                add(table, &[path, &[name.as_str()]].concat(), new);
            }
        }
        comments
    }

    /// Gives the comments that have lost their place.
    fn item(&mut self, item: &mut Item, path: &[&str], old: Option<&Json>, new: &Json) -> String {
        let (Some(table), Some(wanted)) = (item.as_table_like_mut(), new.as_object()) else {
            let (Some(mut value), Some(old)) = (value_at(path, new), item.as_value_mut()) else { return String::new() };
            *value.decor_mut() = std::mem::take(old.decor_mut());
            return comments_in(&Decor::default(), &std::mem::replace(old, value).into());
        };
        let before = old.and_then(Json::as_object).cloned().unwrap_or_default();
        let left = self.table(table, path, &before, wanted);
        if path == ["columns"] {
            order(item, wanted);
        }
        // Its last value has the space before the brace.
        if let Some(inline) = item.as_inline_table_mut().filter(|_| !before.keys().eq(wanted.keys())) {
            let decor = std::mem::take(inline.decor_mut());
            if !inline.to_string().contains('\n') {
                inline.fmt();
                inline.set_trailing("");
            }
            *inline.decor_mut() = decor;
        }
        left
    }
}

fn add(table: &mut dyn TableLike, path: &[&str], new: &Json) {
    let item = match (path, new.as_object()) {
        ([_], Some(keys)) if keys.is_empty() => None,
        ([name], Some(keys)) => {
            let mut own = Table::new();
            keys.iter().for_each(|(key, value)| add(&mut own, &[name, key], value));
            Some(own.into())
        }
        _ => value_at(path, new).map(Item::from),
    };
    path.last().into_iter().zip(item).for_each(|(name, item)| drop(table.insert(name, item)));
}

fn value_at(path: &[&str], json: &Json) -> Option<Value> {
    json.as_str().filter(|_| path == ["transform", "recipe"]).map(recipe_value).or_else(|| to_toml(json))
}

pub(super) fn to_toml(json: &Json) -> Option<Value> {
    Some(match json {
        Json::Null => return None,
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i64().map_or(number.as_f64()?.into(), Value::from),
        // On one line, where the file's line endings cannot change it.
        Json::String(text) if text.contains('\n') => json.to_string().parse().unwrap_or_else(|_| text.into()),
        Json::String(text) => text.into(),
        Json::Array(values) => values.iter().filter_map(to_toml).collect::<Array>().into(),
        Json::Object(table) => {
            table.iter().filter_map(|(key, value)| Some((key, to_toml(value)?))).collect::<InlineTable>().into()
        }
    })
}

/// A column or parameter under a new name keeps its line. Gives `before` with the new names.
fn follow_renames(table: &mut dyn TableLike, path: &[&str], before: &Keys, wanted: &Keys) -> Keys {
    let only_in = |one: &Keys, other: &Keys| {
        let is_own = |(name, value): &(&String, &Json)| !value.is_null() && other.get(*name).is_none_or(Json::is_null);
        let marked = |(name, value): (&String, &Json)| (name.clone(), marks(path, name, value));
        Vec::from_iter(one.iter().filter(is_own).map(marked))
    };
    let (mut added, mut names) = (only_in(wanted, before), foldhash::HashMap::default());
    let gone = only_in(before, wanted);
    // A lone parameter may get a new name and a new value at once.
    let is_lone = path == ["params"] && (gone.len(), added.len()) == (1, 1);
    for (old, own) in gone {
        let same = added.iter().position(|(_, marks)| is_lone || marks.iter().any(|mark| own.contains(mark)));
        names.extend(same.map(|same| (old, added.remove(same).0)));
    }
    if !names.is_empty() {
        let rename = |(key, item): (Key, Item)| match names.get(key.get()) {
            Some(new) => (Key::new(new).with_leaf_decor(key.leaf_decor().clone()), item),
            None => (key, item),
        };
        let entries = take_entries(table).into_iter().map(rename).collect();
        put_entries(table, entries);
    }
    before.iter().map(|(name, value)| (names.get(name).unwrap_or(name).clone(), value.clone())).collect()
}

/// What an entry is known by under any name.
fn marks(path: &[&str], name: &str, entry: &Json) -> Vec<String> {
    let key = |name: &Json| match_key(name.as_str().unwrap_or_default());
    match (path, entry.get("at").or(entry.get("value")), &entry["from"]) {
        (["params"], ..) => vec![entry.to_string()],
        (["columns"], Some(own), _) => vec![format!("= {own}")],
        (["columns"], _, Json::Array(names)) => names.iter().map(key).collect(),
        (["columns"], _, Json::Null) => vec![match_key(name)],
        (["columns"], _, name) => vec![key(name)],
        _ => Vec::new(),
    }
}

fn take_entries(table: &mut dyn TableLike) -> Vec<(Key, Item)> {
    let entries = table.iter().filter_map(|(name, item)| Some((table.key(name)?.clone(), item.clone()))).collect();
    table.clear();
    entries
}

fn put_entries(table: &mut dyn TableLike, entries: Vec<(Key, Item)>) {
    entries.into_iter().for_each(|(key, item)| _ = table.entry_format(&key).or_insert(item));
}

/// The order of `[columns]` is that of the output. An entry takes its comments along.
fn order(columns: &mut Item, wanted: &Keys) {
    let Some(table) = columns.as_table_like_mut() else { return };
    let places: foldhash::HashMap<_, _> = wanted.keys().map(String::as_str).zip(0..).collect();
    let mut entries = take_entries(table);
    let mut positions = Vec::from_iter(entries.iter().filter_map(|(_, item)| header_position(item)));
    positions.sort_by_key(|position| std::cmp::Reverse(*position));
    entries.sort_by_key(|(key, _)| places.get(key.get()).copied());
    // Lines come before all headers, so an entry below one that has a header needs its own.
    for (key, item) in entries.iter_mut().skip_while(|(_, item)| header_position(item).is_none()) {
        let position = header_position(item).and_then(|_| positions.pop());
        if position.is_none() {
            *item = with_header(key, std::mem::take(item)).into();
            key.leaf_decor_mut().clear();
        }
        item.as_table_mut().into_iter().for_each(|own| own.set_position(position));
    }
    put_entries(table, entries);
}

fn with_header(key: &Key, column: Item) -> Table {
    let comments = if column.is_value() { comments_in(key.leaf_decor(), &column) } else { String::new() };
    let mut table = column.into_table().unwrap_or_else(|mut kind| {
        kind.as_value_mut().into_iter().for_each(|value| value.decor_mut().clear());
        Table::from_iter([("type", kind)])
    });
    table.set_dotted(false);
    table.set_implicit(false);
    table.decor_mut().set_prefix(format!("\n{comments}"));
    table
}

fn header_position(item: &Item) -> Option<isize> {
    item.as_table().filter(|table| !table.is_dotted()).and_then(Table::position)
}

fn each_header(table: &mut Table, visit: &mut dyn FnMut(&mut Table)) {
    if !table.is_implicit() && !table.is_dotted() {
        visit(table);
    }
    for (_, item) in table.iter_mut() {
        match item {
            Item::Table(inner) => each_header(inner, visit),
            Item::ArrayOfTables(list) => list.iter_mut().for_each(|inner| each_header(inner, visit)),
            _ => {}
        }
    }
}

fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

fn prepend(decor: &mut Decor, comments: &mut String) {
    if !comments.is_empty() {
        decor.set_prefix(std::mem::take(comments) + text(decor.prefix()));
    }
}

/// Of keys such as `price.type`, the last part has what stands above the line.
fn prepend_to_first(dotted: &mut Table, comments: &mut String) {
    for (mut key, item) in dotted.iter_mut() {
        match item {
            Item::Table(inner) if inner.is_dotted() => prepend_to_first(inner, comments),
            Item::Value(_) => prepend(key.leaf_decor_mut(), comments),
            _ => {}
        }
    }
}

/// Those above, within and beside an entry, each on a line of its own.
fn comments_in(key: &Decor, item: &Item) -> String {
    let lines = |raw: Option<&RawString>| -> String {
        text(raw).lines().filter(|line| line.contains('#')).map(|line| format!("{}\n", line.trim())).collect()
    };
    let of_table = |table: &dyn TableLike| -> String {
        table.iter().filter_map(|(name, item)| Some(comments_in(table.key(name)?.leaf_decor(), item))).collect()
    };
    let (decor, within) = match item {
        Item::Table(table) => {
            return [key.prefix(), table.decor().prefix(), table.decor().suffix()].map(lines).concat()
                + &*of_table(table);
        }
        Item::Value(Value::InlineTable(table)) => (table.decor(), of_table(table) + &*lines(Some(table.trailing()))),
        Item::Value(Value::Array(list)) => {
            let each = list.iter().map(|value| comments_in(&Decor::default(), &value.clone().into()));
            (list.decor(), each.chain([lines(Some(list.trailing()))]).collect())
        }
        Item::Value(value) => (value.decor(), String::new()),
        _ => return String::new(),
    };
    [lines(key.prefix()), lines(decor.prefix()), within, lines(decor.suffix())].concat()
}
