//! What can be typed next in a statement.

use super::definition::Kind;
use super::{Library, column_token, expression};

/// Where the last word of `typed` starts, and what it can become.
pub fn complete(typed: &str, library: &Library, columns: &[String]) -> (usize, Vec<String>) {
    let statement = typed.trim_start();
    let Some((name, arguments)) = statement.split_once(' ') else {
        let names = library.definitions().map(|definition| format!("{} ", definition.name));
        return matching(typed, typed.len() - statement.len(), names);
    };
    let Ok(definition) = library.find(name) else { return (typed.len(), Vec::new()) };
    let word_start = |is_inside: fn(char) -> bool| typed.trim_end_matches(is_inside).len();
    if arguments.contains("exp:") {
        let is_bare = |name: &str| name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        let columns = columns.iter().map(|name| if is_bare(name) { name.clone() } else { format!("`{name}`") });
        let functions = expression::function_names().into_iter().map(|name| format!("{name}("));
        return matching(
            typed,
            word_start(|letter| letter.is_alphanumeric() || "_:`".contains(letter)),
            columns.chain(functions),
        );
    }

    let open_quote = typed.rfind(":'").filter(|start| !typed[start + 2..].contains('\''));
    let start = open_quote.unwrap_or_else(|| word_start(|letter| !" ,(".contains(letter)));
    let done = typed[typed.len() - arguments.len()..start].replace(", ", ",");
    let place = count_words(&done).saturating_sub(usize::from(done.ends_with([',', '('])));
    let options = |kind| -> Vec<String> {
        match kind {
            Kind::Column(_) | Kind::Columns(_) => columns.iter().map(|name| column_token(name)).collect(),
            Kind::Aggregates if done.ends_with('(') => columns.iter().map(|name| column_token(name)).collect(),
            Kind::Aggregates => ["count()", "sum(", "min(", "max(", "mean("].map(String::from).into(),
            Kind::Word(choices) => choices.iter().map(|choice| format!("{choice} ")).collect(),
            Kind::Text(choices) => choices.iter().map(|choice| format!("'{choice}' ")).collect(),
            Kind::Boolean => vec!["true".into(), "false".into()],
            Kind::Expression => vec!["exp:{ ".into()],
            Kind::Properties | Kind::Number | Kind::Numbers | Kind::Ranges => Vec::new(),
        }
    };
    let slot = definition.slots.get(place).or(definition.slots.last().filter(|slot| slot.kind == Kind::Aggregates));
    matching(typed, start, slot.map(|slot| options(slot.kind)).unwrap_or_default().into_iter())
}

/// Spaces inside quotes do not end a word.
fn count_words(text: &str) -> usize {
    let mut in_quotes = false;
    let ends_word = |letter| {
        in_quotes ^= letter == '\'';
        letter == ' ' && !in_quotes
    };
    text.split(ends_word).filter(|word| !word.is_empty()).count()
}

/// Neither the letter case nor the marks that open a word need to be typed.
fn matching(typed: &str, start: usize, options: impl Iterator<Item = String>) -> (usize, Vec<String>) {
    let bare = |word: &str| word.trim_start_matches([':', '\'', '`']).to_lowercase();
    let begun = bare(&typed[start..]);
    (start, options.filter(|option| bare(option).starts_with(&begun)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn completes_directives_columns_choices_and_functions() {
        let columns = ["Order Date".to_owned(), "price".to_owned()];
        for (typed, whole) in [
            ("upperc", "uppercase "),
            ("trim p", "trim :price"),
            ("drop :price,:or", "drop :price,:'Order Date'"),
            ("rename :'Order D", "rename :'Order Date'"),
            ("set-type :'Order Date' deci", "set-type :'Order Date' decimal "),
            ("set-column :a exp:{ 2 * pri", "set-column :a exp:{ 2 * price"),
            ("set-column :a exp:{ math:sq", "set-column :a exp:{ math:sqrt("),
            ("group-by :price count() as :n sum(:p", "group-by :price count() as :n sum(:price"),
        ] {
            let (start, options) = complete(typed, &Library::default(), &columns);
            let completed: Vec<_> = options.iter().map(|option| format!("{}{option}", &typed[..start])).collect();
            assert_eq!(completed, [whole]);
        }
    }
}
